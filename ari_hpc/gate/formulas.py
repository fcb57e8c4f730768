"""Tells from the words around a number whether it is a value, a ratio, a difference and so on."""

from typing import Literal

from ari_hpc.gate import wording as w
from ari_hpc.gate.sentence import Sentence

Formula = Literal[
    "value",
    "spread",
    "bound",
    "difference",
    "points",
    "ratio",
    "percent",
    "share",
    "order",
    "extreme",
]
VALUES: tuple[Formula, ...] = ("value", "spread", "bound")

_LINKS = (
    w.ARTICLES | w.PREPOSITIONS | w.words("over between and from relative compared vs versus ( )")
)


def formulas_of(sentence: Sentence, at: int) -> list[Formula]:
    """The likeliest first, and others only where the words allow them too."""
    token, lead = sentence[at], sentence.lead(at)
    noun = _noun_before(sentence, lead)
    change: Formula = token.mark or "difference"
    if is_share(sentence, at):  # `saves 97% of its time`, but `needs 3% of its time`
        return ["percent"] if lead in sentence.cues or _is_taken_away(sentence, at) else ["share"]
    if token.mark == "ratio" or (noun in w.RATIOS and not token.mark and not token.unit):
        return ["ratio"]
    assert token.number
    is_change = (
        sentence.cue_after(at) is not None
        or sentence[lead].word == "by"
        or noun in w.CHANGE_NOUNS
        or sentence[at + 1].word in w.DIFFERENCES
        or (token.number.is_signed and (token.mark or token.number.value > 0))
    )
    if is_change:
        return [change]
    if lead in sentence.cues and sentence[lead + 1].word != "than":
        return [change, "value"]
    is_an_end = sentence[lead].word in ("to", "from", "at") or sentence[at + 1].word == "<to"
    compares = sentence.in_clause(at, sentence.cues) or sentence.words & w.CHANGE_NOUNS
    may_be_change = token.mark == "points" or (compares and not is_an_end)
    return ["value", change] if may_be_change else ["value"]


def is_share(sentence: Sentence, at: int) -> bool:
    """As in `3% of the baseline's time`, and not `93% of the test set`."""
    if sentence[at].mark not in ("percent", "ratio") or sentence[at + 1].word != "of":
        return False
    whole = sentence[sentence.skip(at + 1, 1, w.ARTICLES | {"of", "what"}, metrics=True)]
    is_of_a_metric = sentence[sentence.skip(at + 1, 1, w.ARTICLES)].metrics is not None
    return bool(whole.node or is_of_a_metric or sentence.words & w.PEAKS)


def _is_taken_away(sentence: Sentence, at: int) -> bool:
    """As in `70% of the time is saved`."""
    return any(
        cue > at and sentence[cue - 1].word in w.COPULAS and sentence[cue + 1].word != "than"
        for cue in sentence.in_clause(at, sentence.cues)
    )


def _noun_before(sentence: Sentence, lead: int) -> str:
    """As in `the speedup of node 7 over the baseline is 3`."""
    if sentence[lead].word not in w.COPULAS:
        return sentence[lead].word if sentence[lead].word in w.CHANGE_NOUNS else ""
    at = sentence.skip(lead + 1, -1, w.COPULAS)
    if sentence[lead].word == "of" and sentence[at].word not in w.CHANGE_NOUNS:
        return ""  # `a gain in accuracy of 3%` may be either
    while sentence[at].word in _LINKS or sentence[at].node or sentence[at].metrics is not None:
        at -= 1
    return sentence[at].word
