"""Ranks texts by their words, with BM25. It needs no index, and no spaces between words."""

import heapq
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

SATURATION, LENGTH_WEIGHT = 1.2, 0.75  # BM25's usual k1 and b

_UNSPACED = "\u0e00-\u0e7f\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+")
_RUN = re.compile(f"[{_UNSPACED}]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|(?<!s)s|e)\b")


def terms(text: str) -> list[str]:
    """Returns words without English endings, and character pairs for Japanese and the like."""
    text = unicodedata.normalize("NFKC", text).casefold()
    words = _ENDING.sub("", " ".join(_WORD.findall(text))).split()
    runs = _RUN.findall(text)
    return [*words, *(run[at : at + 2] for run in runs for at in range(max(len(run) - 1, 1)))]


def rank(texts: Sequence[str], query: str, limit: int) -> list[int]:
    """Returns the indexes of the texts that match, best first. The later one wins a tie."""
    wanted = set(terms(query))
    singles = [term for term in wanted if len(term) == 1 and _RUN.match(term)]
    counts, lengths = [], []
    for text in texts:
        found = terms(text)
        count = Counter(term for term in found if term in wanted)
        counts.append(count | Counter({each: text.count(each) for each in singles}))
        lengths.append(len(found))
    holding = Counter(term for count in counts for term in count)
    rarity = {t: math.log(1 + (len(texts) - n + 0.5) / (n + 0.5)) for t, n in holding.items()}
    usual = max(sum(lengths), 1) / max(len(texts), 1)

    def score(at: int) -> tuple[float, int]:
        damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * lengths[at] / usual)
        return sum(rarity[term] * n / (n + damping) for term, n in counts[at].items()), at

    matches = (at for at, count in enumerate(counts) if count)
    return heapq.nlargest(limit, matches, key=score)
