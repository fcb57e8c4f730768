"""Cuts a sentence into nodes, metrics, numbers and other words."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ari_hpc.gate.metrics import JAPANESE_WORDS, UNITS, Glossary, Metric, Unit, canonical
from ari_hpc.gate.numbers import NUMBER, Number, normalised
from ari_hpc.search.node import node_id

BASELINE, BEST, PARENT = "baseline", "best", "parent"

_THING = (
    "(?:variant|node|version|method|approach|implementation|code|program|kernel|solution|model"
    "|configuration|candidate|algorithm|system|technique|solver|design|run|result|one)"
)
_NO_RESULT = "|".join(
    [
        r"\[@[^\]]*\]|(?<![\d(] )\[\d+(?:\s*[,–-]\s*\d+)*\](?!\s*[a-z/]*[sb]\b)",  # citations
        r"https?://\S+|sha-?256|\b(?=[\da-f]*[a-f])[\da-f]{12,}\b|\bv?\d+(?:\.\d+){2,}\w*",
        r"(?:\b(?:fig(?:ure)?s?|tab(?:le)?s?|sec(?:tion)?s?|eq(?:uation)?s?|algorithm|listing"
        r"|appendix|lines?|theorem|lemma|step|python|cuda|gcc)\.?|§|図|表|第)\s*\(?\d+(?:\.\d+)*\)?"
        r"(?![\d.]*\s*[%×])(?:\s*(?:and|–|-)\s*\d+\b(?![\d.]*\s*[%×]|\.\d))?",
        r"(?:(?:setting|leaving) (?:aside|out)|excluding|except(?: for)?|(?:apart|aside) from"
        r"|ignoring) node[_ ]?\d+",
        r"9[059]\s*%\s*(?=(?:confidence|ci\b|interval|:|信頼|区間))",
        r"\b\d+(?:st|nd|rd|th|d)\b|\b\d+\s*[x×]\s*\d+(?![\d^.])(?:\s*[x×]\s*\d+)*|\bo\([^)]*\)+",
    ]
)
_NUMBERED = (
    r"(?P<praised>best |最良の)?(?:\b(?:nodes?|variant|candidate|attempt)[_ ]?#?|ノード ?)"
    r"(?P<numbered>\d{1,7})(?!\.?\d|,\d{3}|\s*[%×])"
)
_ALIASES = {
    BASELINE: rf"(?:(?:original|unmodified|serial|our) )?baseline(?: {_THING})?"
    r"|(?<!square )root(?: node)?(?![ -]mean)|the original(?= *[,.(']| *$)"
    r"|(?:starting|initial|original|reference|unoptimi[sz]ed|unmodified|naive) "
    rf"(?:{_THING}|files|point)|ベースライン|初期実装|元の(?:実装|コード)",
    BEST: r"(?:best(?:[- ](?:performing|scoring|found|ranked))?|top[- ]ranked|winning|proposed"
    r"|final|optimi[sz]ed|tuned|improved|new|our(?: (?:best|final|new|optimi[sz]ed|tuned))?)"
    rf" {_THING}s?|ours|the winner|best(?= *[,.(:]| *$)"
    r"|提案手法|本手法|最良(?:の)?(?:ノード|実装|版|変種|モデル)?",
    PARENT: r"(?:its|their|the) (?:parent|predecessor)(?: node)?|親(?:ノード)?",
}
# Japanese marks a word's role behind it, where English does in front.
_JAPANESE = {
    "より|[にと]比べて?|と比較して|に対して?|に対する|比で?": "<than",
    "大きく(?=[上下]回|短縮|改善|向上|低下|減少|増加|悪化)": "",
    "を": "<object",
    "から": "<from",
    "高速|速[いくかさ]": "faster",
    "低速|遅[いくか]": "slower",
    "短縮|削減|減少|低減|低下|低[いくか]|小さ|少な|短[いくか]|下回|下が": "lower",
    "増加|上昇|増大|高[いくか]|大き|多[いくか]|長[いくか]|上回|上が": "higher",
    "改善|向上|優れ|良[いくか]": "better",
    "悪化|劣": "worse",
    "最も(?:高|大き|多|長)[いくか]": "highest",
    "最も(?:低|小さ|少な|短)[いくか]": "lowest",
    "約|およそ": "about",
    "それぞれ": "respectively",
    "一方|が、|であり、|で、": ";",
    "ない|なかった|ません": "not",
    "以上": "<above",
    "以下|未満": "<below",
    "に|へ|まで": "<to",
    "の差": "difference",
    "区間": "interval",
    "は|が|で": "is",
    "の": "'s",
    "、": ",",
}


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"


_SUFFIX = re.compile(
    r"`?\s*(?:-?(?P<points>percentage[ -]points?|points?(?![a-z])|pp(?![a-z])|ポイント)"
    r"|(?P<percent>%|percent(?![a-z]))|(?P<ratio>×|x(?![a-z\d])|-?fold|times(?![a-z])|倍)"
    rf"|-?(?P<unit>{_any_of(UNITS)})(?![a-z\d/]))"
)

_PLAINER = {
    r"\b(?:amounts|amounted|comes|came|works out) to\b": "is",
    r"\b(?:(?:comes|came|stems) from|belongs to)\b": "is of",
    r"\bmost negative\b": "lowest",
    r"\bmore negative\b": "lower",
    r"\bless negative\b": "higher",
    r"\btime to train\b": "training time",
    r"\bbillion floating[- ]point operations per second\b": "gflop/s",
    r"\bas (?:for|in|with) (?=node|the|our)": "as ",
    r"\bin (?:that|this) order\b": "respectively",
}

_APPOSING = {"(", ",", "the", "our", "is", "was", "—", ":"}
_COMPARING = {"compared", "relative", "against", "unlike", "over", "than", "versus", "from"}

Mark = Literal["", "points", "percent", "ratio"]


@dataclass
class Token:
    word: str = ""  # also for a sign; empty for the three kinds below
    node: str | None = None
    metrics: list[Metric] | None = None
    number: Number | None = None
    text: str = ""
    mark: Mark = ""
    unit: Unit | None = None
    is_called_best: bool = False  # of a numbered node


class Lexer:
    def __init__(self, glossary: Glossary) -> None:
        self.glossary = glossary
        whole = [name for name in glossary.by_name if not name.isalpha() or not name.isascii()]
        spelt = _any_of(whole)
        aliases = (f"(?P<{name}>{pattern})" for name, pattern in _ALIASES.items())
        word = r"speed-?ups?|[a-z][a-z\d_]*(?:/[a-z]+|-\d[a-z\d.]*\b|n't)?"
        self._pattern = re.compile(
            rf"`(?P<quoted>{_any_of(glossary.by_name)})`|(?P<skip>{_NO_RESULT})|{_NUMBERED}"
            rf"|(?P<name>{spelt})(?![a-z\d_])|(?:{'|'.join(aliases)})(?![a-z_])"
            rf"|(?P<number>{NUMBER})|{word}|{_any_of(JAPANESE_WORDS)}"
            rf"|(?P<japanese>{'|'.join(_JAPANESE)})|'s|[,;:()\[\]=±≈~<>≤≥→–—-]|[\u3041-\u9fff]"
        )

    def tokens(self, sentence: str) -> list[Token]:
        # `nodes 3 and 5` are two mentions.
        text = re.sub(r"(?<=nodes )\d+(?:,? (?:and )?\d+)+", _each_numbered, normalised(sentence))
        for phrase, plainer in _PLAINER.items():
            text = re.sub(phrase, plainer, text)
        at = 0
        tokens: list[Token] = []
        while match := self._pattern.search(text, at):
            token, at = self._token(match), match.end()
            if token.number and (suffix := _SUFFIX.match(text, at)):
                token.mark = next((m for m in ("points", "percent", "ratio") if suffix[m]), "")
                token.unit, at = UNITS.get(suffix["unit"]), suffix.end()
            if not match["skip"]:
                tokens.append(token)
        return _with_latter_named(_without_repeats(self._with_metrics(tokens)))

    def _token(self, match: re.Match[str]) -> Token:
        text = match[0]
        if match["numbered"]:
            return Token(
                node=node_id(int(match["numbered"])), is_called_best=bool(match["praised"])
            )
        if alias := next((name for name in _ALIASES if match[name]), None):
            return Token(node=alias, text=text)
        if name := match["quoted"] or match["name"]:
            return Token(metrics=[self.glossary.by_name[name]], text=name)
        if match["number"]:
            return Token(number=Number.of(match), text=text)
        if match["japanese"]:
            meant = (
                word
                for each, word in _JAPANESE.items()
                if re.match(each, match.string[match.start() :])
            )
            return Token(next(meant))
        return Token(text.replace("speed-", "speed"), text=text)

    def _with_metrics(self, tokens: list[Token]) -> list[Token]:
        """A run of a metric's words, such as `sum of radii`, becomes one token."""
        merged, start = [], 0
        while start < len(tokens):
            token, end = tokens[start], start
            for at in range(start, len(tokens)):
                if self.glossary.knows(tokens[at].word):
                    end = at + 1
                elif at > end or at == start or not self._joins(tokens[at - 1], tokens[at]):
                    break
            words = [each.word for each in tokens[start:end] if self.glossary.knows(each.word)]
            meant = self.glossary.meant_by(words) if words else None
            if token.word in self.glossary.by_name and not meant:
                meant, end = [self.glossary.by_name[token.word]], start + 1
            if meant is None and token.word in UNITS and len(token.word) > 1:
                meant, end = self.glossary.measured_in(UNITS[token.word]), start + 1
            merged.append(token if meant is None else Token(metrics=meant))
            start = start + 1 if meant is None else end
        return merged

    def _joins(self, before: Token, token: Token) -> bool:
        return token.word in ("-", "per") or (
            token.word == "of" and canonical(before.word) in ("sum", "num")
        )


def _each_numbered(numbers: re.Match[str]) -> str:
    return re.sub(r" (?=\d)", " node ", numbers[0])


def _without_repeats(tokens: list[Token]) -> list[Token]:
    """`the best variant (node 7)` and `its parent, node 3,` are one mention each."""
    kept: list[Token] = []
    for token, following in zip(tokens, [*tokens[1:], Token()], strict=False):
        at = len(kept) - 1
        while token.node and at > 0 and kept[at].word in _APPOSING:
            at -= 1
        if token.node and kept and _are_one(kept, at, token, following):
            alias, numbered = sorted([kept[at], token], key=_is_numbered)
            is_best = numbered.is_called_best or "best" in alias.text or "最良" in alias.text
            kept[at:] = [Token(node=numbered.node, is_called_best=is_best, text="both")]
        else:
            kept.append(token)
    return kept


def _with_latter_named(tokens: list[Token]) -> list[Token]:
    nodes = [token for token in tokens if token.node]
    meant = dict(zip(("former", "latter"), nodes, strict=False))
    return [meant.get(token.word, token) for token in tokens]


def _is_numbered(token: Token) -> bool:
    return token.node not in _ALIASES


def _are_one(tokens: list[Token], at: int, token: Token, following: Token) -> bool:
    earlier = tokens[at]
    if not earlier.node or earlier.text == "both" or _is_numbered(earlier) == _is_numbered(token):
        return False
    names = {earlier.node, token.node}
    if BASELINE in names:
        return node_id(0) in names
    # But `compared with node 3, the best variant …` speaks of two.
    is_compared = _COMPARING & {each.word for each in tokens[max(at - 3, 0) : at]}
    opens_a_clause = is_compared and tokens[at + 1 :][:1] == [Token(",", text=",")]
    if earlier.node == PARENT:
        return not opens_a_clause or following.word in (",", ";", "")
    return BEST in names and not opens_a_clause
