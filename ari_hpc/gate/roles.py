"""Which node a number belongs to, and which node that one is compared with."""

from ari_hpc.gate import wording as w
from ari_hpc.gate.formulas import is_share
from ari_hpc.gate.sentence import Sentence
from ari_hpc.gate.tokens import BASELINE, BEST, PARENT

Names = tuple[str, ...]  # any of these nodes will do; empty if none is named

_PARTICIPLES = w.words("achieved obtained measured reached taken needed required recorded used")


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
            *earlier[-1:] * ("<than" in s.words),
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
        if self._is_start(at) and not s.words & w.RANGES:
            is_turned = subjects == (BASELINE,) and "from" not in s.words and at > s.numbers[0]
            return self.compared(at)[1] or ((BEST,) if is_turned else (BASELINE, PARENT))
        if s[lead].word in ("to", "→", "<from") and (s.cues or s.words & {"from", "→"}):
            is_unnamed = subjects in ((), (BASELINE,)) and not s.words & w.ANY_NODE
            return (BEST,) if is_unnamed else subjects
        before = self._owner_before(at)
        return subjects if before is None else self._names(before)

    def _names(self, node: int | None) -> Names:
        return self._pronoun if node is None else (self.sentence[node].node or "",)

    def _is_start(self, at: int) -> bool:
        s, lead = self.sentence, self.sentence.lead(at)
        return (
            s[lead].word in w.STARTS
            or (s[lead + 1].word == "than" and not s.hedge(at))
            or s[lead - 1].word in ("compared", "opposed", "instead", "rather")
            or s[at + 1].word in ("→", "<from")
        )

    def _is_reference(self, at: int) -> bool:
        s = self.sentence
        aside = 3 * (s[at + 1].word == "(" and s[at + 3].word == ")")
        if s[s.skip(at + aside, 1, {"'s"}, metrics=True)].word in ("<than", "<from", "<object"):
            return True
        if s[at + 1].word == "'s" and s[at + 2].mark == "ratio":  # ノード3の2倍
            return s.nodes[0] < at
        before = s.skip(at, -1, w.ARTICLES | {"of", "what"}, metrics=True)
        word = s[before].word
        if word == "by" and s[before - 1].word in _PARTICIPLES:  # `3% of the time taken by …`
            return is_share(s, s.skip(before - 1, -1, w.ARTICLES | {"of"}, metrics=True))
        if word in w.PREPOSITIONS:
            earlier = s[s.skip(before, -1, w.ARTICLES | {"it", "is", "was"})].word
            return earlier in w.BEFORE_REFERENCE or (word == "to" and "ratio" in s.words)
        is_multiple = s[before].mark == "ratio" and s[before + 1].word != "of"
        is_first_of_two = word == "between" and not s.words & w.RATIOS
        takes_it = word in w.TAKES_REFERENCE or word in ("as", "ahead", "short", "instead")
        return takes_it or is_multiple or is_first_of_two or is_share(s, before)

    def _owner_after(self, at: int) -> int | None:
        """As in `0.7 s for the baseline`."""
        s = self.sentence
        after = s.skip(at, 1, _PARTICIPLES, metrics=True)
        if s[after].word == "±":
            return self._owner_after(after + 1)
        node = s.skip(after, 1, w.ARTICLES)
        opens_an_aside = s[after].word == "(" and s[node + 1].word != ")"
        is_owner = s[after].word in w.OWNED_BY and s[node].node and not opens_an_aside
        return node if is_owner and node not in self.references else None

    def _owner_before(self, at: int) -> int | None:
        """As in `than the baseline's 0.7 s`, where a reference has a number of its own."""
        s = self.sentence
        before = s.skip(at, -1, w.GLUE - {")", "—"}, metrics=True)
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
        agents = [n for n in own[1:] if s[s.skip(n, -1, w.ARTICLES)].word in w.OWNED_BY - {"of"}]
        since = max((number for number in s.numbers if number < at), default=-1)
        ranked = [
            *agents[:1] * compares,
            *(node for node in own if since < node < at),
            *(node for node in own[::-1] if node < at),
            *own,
            *(node for node in free[::-1] if node < at),
            *free * (s[0].word == "after"),
            *(node for each, node in self._owners.items() if compares and not self._is_start(each)),
        ]
        return next(iter(ranked), None)
