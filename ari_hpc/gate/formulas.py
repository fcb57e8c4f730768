"""Tells from the words around a number which formula it is, and which nodes it is of."""

from typing import Literal

from ari_hpc.gate.sentence import (
    ANY_NODE,
    ARTICLES,
    BEFORE_REFERENCE,
    CHANGE_NOUNS,
    COPULAS,
    DIFFERENCES,
    GLUE,
    OWNED_BY,
    PEAKS,
    PREPOSITIONS,
    RANGES,
    RATIOS,
    STARTS,
    TAKES_REFERENCE,
    Sentence,
    words,
)
from ari_hpc.gate.tokens import BASELINE, BEST, PARENT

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

_LINKS = ARTICLES | PREPOSITIONS | words("over between and from relative compared vs versus ( )")


def formulas_of(sentence: Sentence, at: int) -> list[Formula]:
    """The likeliest first, and others only where the words allow them too."""
    token, lead = sentence[at], sentence.lead(at)
    noun = _noun_before(sentence, lead)
    change: Formula = token.mark or "difference"
    if is_share(sentence, at):  # `saves 97% of its time`, but `needs 3% of its time`
        return ["percent"] if lead in sentence.cues or _is_taken_away(sentence, at) else ["share"]
    if token.mark == "ratio" or (noun in RATIOS and not token.mark and not token.unit):
        return ["ratio"]
    assert token.number
    is_change = (
        sentence.cue_after(at) is not None
        or sentence[lead].word == "by"
        or noun in CHANGE_NOUNS
        or sentence[at + 1].word in DIFFERENCES
        or (token.number.is_signed and (token.mark or token.number.value > 0))
    )
    if is_change:
        return [change]
    if lead in sentence.cues and sentence[lead + 1].word != "than":
        return [change, "value"]
    is_an_end = sentence[lead].word in ("to", "from", "at") or sentence[at + 1].word == "<to"
    compares = sentence.in_clause(at, sentence.cues) or sentence.words & CHANGE_NOUNS
    may_be_change = token.mark == "points" or (compares and not is_an_end)
    return ["value", change] if may_be_change else ["value"]


def is_share(sentence: Sentence, at: int) -> bool:
    """As in `3% of the baseline's time`, and not `93% of the test set`."""
    if sentence[at].mark not in ("percent", "ratio") or sentence[at + 1].word != "of":
        return False
    whole = sentence[sentence.skip(at + 1, 1, ARTICLES | {"of", "what"}, metrics=True)]
    is_of_a_metric = sentence[sentence.skip(at + 1, 1, ARTICLES)].metrics is not None
    return bool(whole.node or is_of_a_metric or sentence.words & PEAKS)


def _is_taken_away(sentence: Sentence, at: int) -> bool:
    """As in `70% of the time is saved`."""
    return any(
        cue > at and sentence[cue - 1].word in COPULAS and sentence[cue + 1].word != "than"
        for cue in sentence.in_clause(at, sentence.cues)
    )


def _noun_before(sentence: Sentence, lead: int) -> str:
    """As in `the speedup of node 7 over the baseline is 3`."""
    if sentence[lead].word not in COPULAS:
        return sentence[lead].word if sentence[lead].word in CHANGE_NOUNS else ""
    at = sentence.skip(lead + 1, -1, COPULAS)
    if sentence[lead].word == "of" and sentence[at].word not in CHANGE_NOUNS:
        return ""  # `a gain in accuracy of 3%` may be either
    while sentence[at].word in _LINKS or sentence[at].node or sentence[at].metrics is not None:
        at -= 1
    return sentence[at].word


Names = tuple[str, ...]  # any of these nodes will do; empty if none is named

_PARTICIPLES = words("achieved obtained measured reached taken needed required recorded used")


class Roles:
    def __init__(self, sentence: Sentence, spoken_of: str | None, values: set[int]) -> None:
        """`values` are the places of the numbers that are most likely plain values."""
        self.sentence, self.values = sentence, values
        # After `it`, the last sentence's node is the only one that will do.
        self._pronoun = (spoken_of,) if spoken_of and sentence.words & {"it", "its"} else ()
        self.references = [at for at in sentence.nodes if self._is_reference(at)]
        after = {at: self._owner_after(at) for at in sentence.numbers}
        self._owners = {at: node for at, node in after.items() if node is not None}

    def compared(self, at: int) -> tuple[Names, Names]:
        """The subject and the reference, for a number or a cue."""
        s, subject = self.sentence, self._subject(at, compares=True)
        own = s.in_clause(at, self.references)
        earlier = [node for node in self.references if node < at]
        ranked = [
            *(earlier[-1:] if "<than" in s.words else []),
            *(node for node in own if node > at),
            *own[::-1],
            *s.in_clause(at, s.nodes),
            *earlier[::-1],
        ]
        names = self._names(subject)
        return names, next((each for node in ranked if (each := self._names(node)) != names), ())

    def owner(self, at: int) -> Names:
        """Of a plain value."""
        s, lead = self.sentence, self.sentence.lead(at)
        if at in self._owners:
            return self._names(self._owners[at])
        if s[at - 1].word == "'s" and s[at - 2].node:
            return self._names(at - 2)
        subjects = self._names(self._subject(at, compares=False))
        if self._is_start(at) and not s.words & RANGES:
            is_turned = subjects == (BASELINE,) and "from" not in s.words and at > s.numbers[0]
            return self.compared(at)[1] or ((BEST,) if is_turned else (BASELINE, PARENT))
        if s[lead].word in ("to", "→", "<from") and (s.cues or s.words & {"from", "→"}):
            is_unnamed = subjects in ((), (BASELINE,)) and not s.words & ANY_NODE
            return (BEST,) if is_unnamed else subjects
        before = self._owner_before(at)
        return subjects if before is None else self._names(before)

    def _names(self, node: int | None) -> Names:
        return self._pronoun if node is None else (self.sentence[node].node or "",)

    def _is_start(self, at: int) -> bool:
        s, lead = self.sentence, self.sentence.lead(at)
        return (
            s[lead].word in STARTS
            or (s[lead + 1].word == "than" and not s.hedge(at))
            or s[lead - 1].word in ("compared", "opposed", "instead", "rather")
            or s[at + 1].word in ("→", "<from")
        )

    def _is_reference(self, at: int) -> bool:
        s = self.sentence
        aside = 3 if s[at + 1].word == "(" and s[at + 3].word == ")" else 0
        if s[s.skip(at + aside, 1, {"'s"}, metrics=True)].word in ("<than", "<from", "<object"):
            return True
        if s[at + 1].word == "'s" and s[at + 2].mark == "ratio":  # ノード3の2倍
            return s.nodes[0] < at
        before = s.skip(at, -1, ARTICLES | {"of", "what"}, metrics=True)
        word = s[before].word
        if word == "by" and s[before - 1].word in _PARTICIPLES:  # `3% of the time taken by …`
            return is_share(s, s.skip(before - 1, -1, ARTICLES | {"of"}, metrics=True))
        if word in PREPOSITIONS:
            earlier = s[s.skip(before, -1, ARTICLES | {"it", "is", "was"})].word
            return earlier in BEFORE_REFERENCE or (word == "to" and "ratio" in s.words)
        is_multiple = s[before].mark == "ratio" and s[before + 1].word != "of"
        is_first_of_two = word == "between" and not s.words & RATIOS
        takes_it = word in TAKES_REFERENCE or word in ("as", "ahead", "short", "instead")
        return takes_it or is_multiple or is_first_of_two or is_share(s, before)

    def _owner_after(self, at: int) -> int | None:
        """As in `0.7 s for the baseline`."""
        s = self.sentence
        after = s.skip(at, 1, _PARTICIPLES, metrics=True)
        if s[after].word == "±":
            return self._owner_after(after + 1)
        node = s.skip(after, 1, ARTICLES)
        opens_an_aside = s[after].word == "(" and s[node + 1].word != ")"
        is_owner = s[after].word in OWNED_BY and s[node].node and not opens_an_aside
        return node if is_owner and node not in self.references else None

    def _owner_before(self, at: int) -> int | None:
        """As in `than the baseline's 0.7 s`, where a reference has a number of its own."""
        s = self.sentence
        before = s.skip(at, -1, GLUE - {")", "—"}, metrics=True)
        if s[before].word == "," and s[before + 1].word in ("which", "whose"):
            before -= 1
        sums_up = s[before + 1].word in (":", "in") or s[at + 1].word in ("vs", "versus", "against")
        is_a_summary = before in self.references and sums_up
        return before if s[before].node and not is_a_summary else None

    def _subject(self, at: int, *, compares: bool) -> int | None:
        s = self.sentence
        if at in self._owners and at not in self.values:
            return self._owners[at]
        owning = {node for number, node in self._owners.items() if number in self.values}
        free = [node for node in s.nodes if node not in self.references and node not in owning]
        own = s.in_clause(at, free)
        agents = [n for n in own[1:] if s[s.skip(n, -1, ARTICLES)].word in OWNED_BY - {"of"}]
        since = max((number for number in s.numbers if number < at), default=-1)
        ranked = [
            *(agents[:1] if compares else []),
            *(node for node in own if since < node < at),
            *(node for node in own[::-1] if node < at),
            *own,
            *(node for node in free[::-1] if node < at),
            *(free if s[0].word == "after" else []),
            *(node for each, node in self._owners.items() if compares and not self._is_start(each)),
        ]
        return next(iter(ranked), None)
