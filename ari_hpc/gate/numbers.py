"""Numbers as papers spell them."""

import math
import re
import unicodedata
from dataclasses import dataclass

SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺"
_LOWERED = str.maketrans(SUPERSCRIPTS, "0123456789-+")
_SIGNS = str.maketrans({"−": "-", "‐": "-", "‑": "-", "’": "'", "µ": "u", "μ": "u", "〜": "–"})
_MAGNITUDES = {"k": 1e3, "thousand": 1e3, "million": 1e6, "billion": 1e9, "万": 1e4, "億": 1e8}
_WORDS = "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_IN_WORDS = {word: n for n, word in enumerate(_WORDS.split(), start=2)} | {
    "twenty": 20,
    "thirty": 30,
}
_COUNTED = "times|fold|percent|seconds|minutes|hours|points"

NUMBER = (
    r"(?P<sign>(?<![\d%×)])[-+])?(?<![a-z\d_.])"
    r"(?:10\^\(?(?P<power>[-+]?\d{1,3})\)?"
    r"|(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)"
    r"(?:e(?P<e>[-+]?\d{1,3})|\s*[×x*·]\s*10\s*\^\(?(?P<ten>[-+]?\d{1,3})\)?)?)"
    rf"(?:(?P<magnitude>\s*(?:{'|'.join([*_MAGNITUDES][1:])})|k)(?![a-z]))?"
)


def normalised(text: str) -> str:
    """In lower case, with one spelling for each sign."""
    text = re.sub(f"[{SUPERSCRIPTS}]+", lambda run: f"^{run[0].translate(_LOWERED)}", text)
    text = re.sub(r"(?<=\d)[\u2009\u202f](?=\d{3}\b)", ",", text)
    text = unicodedata.normalize("NFKC", text.translate(_SIGNS)).translate(_SIGNS).lower()
    text = re.sub(r"\+/?-", "±", text).replace("per cent", "percent")
    text = re.sub(r"\b([a-z])_(\d)\b", r"\1\2", text)  # F_1
    text = re.sub(r"\btwice\b", "2×", text)
    text = re.sub(r"\bdoubl(?:es|ed)\b", "2× higher", text)
    text = re.sub(r"\bhalv(?:es|ed)\b", "2× lower", text)
    text = re.sub(r"\ba (?:quarter|fourth)(?: or so)? of\b", "about 25% of", text)
    any_word = "|".join(_IN_WORDS)
    return re.sub(
        rf"\b(?:({any_word})[ -]?(?=(?:{_COUNTED})\b)|(factor of (?:[a-z]+ )?)({any_word})\b)",
        lambda words: f"{words[2] or ''}{_IN_WORDS[words[1] or words[3]]} ",
        text,
    )


@dataclass(frozen=True)
class Number:
    text: str
    value: float
    step: float  # what its last digit stands for
    coarse_step: float  # the same, if zeros at the end of a whole number only fill it up

    @classmethod
    def of(cls, match: re.Match[str]) -> "Number":
        digits = (match["digits"] or "1").replace(",", "")[:300]
        exponent = int(match["power"] or match["e"] or match["ten"] or 0)
        scale = float(f"1e{exponent}") * _MAGNITUDES.get((match["magnitude"] or "").strip(), 1)
        step = scale / 10 ** len(digits.partition(".")[2])
        zeros = 0 if "." in digits else len(digits) - len(digits.rstrip("0") or digits)
        value = float(digits) * scale * (-1 if match["sign"] == "-" else 1)
        return cls(match[0].strip(), value, step, step * 10**zeros)

    @property
    def is_signed(self) -> bool:
        return self.text[0] in "+-"

    def rounds(self, actual: float, *, coarsely: bool = False) -> bool:
        step = self.coarse_step if coarsely else self.step
        is_near = abs(actual - self.value) <= step / 2 * (1 + 1e-9) + 1e-12 * abs(actual)
        # A bare 0 says that there is none.
        return math.isfinite(self.value) and is_near and (self.text != "0" or actual == 0)


def numbers_in(text: str) -> set[float]:
    return {abs(Number.of(match).value) for match in re.finditer(NUMBER, normalised(text))}
