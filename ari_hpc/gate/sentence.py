"""A sentence's tokens: its clauses, its hedges, and the words that give a direction."""

from collections.abc import Iterable, Set

from ari_hpc.gate import wording as w
from ari_hpc.gate.tokens import Token

_NOTHING = Token()
_JOINS = w.words("± to and – - → , vs versus")
_QUANTIFIERS = w.words("more less fewer greater above below exceeds exceeding")


class Sentence:
    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.words = {token.word for token in tokens}
        self.nodes = [at for at, token in enumerate(tokens) if token.node]
        self.metrics = [at for at, token in enumerate(tokens) if token.metrics is not None]
        self.numbers = [at for at, token in enumerate(tokens) if token.number]
        self.cues = [at for at in range(len(tokens)) if self._is_cue(at)]
        self._clauses = self._number_clauses()
        # In `2.5 ± 0.1 s` and `from 3 to 2 ms`, the unit is the first number's too.
        for at in reversed(self.numbers):
            token, later = self[at], self[at + 2]
            if self[at + 1].word in _JOINS and later.number and not (token.unit or token.mark):
                token.unit, token.mark = later.unit, later.mark

    def __getitem__(self, at: int) -> Token:
        return self.tokens[at] if 0 <= at < len(self.tokens) else _NOTHING

    def skip(self, at: int, step: int, words: Set[str], *, metrics: bool = False) -> int:
        """The next place that holds none of these."""
        at += step
        while self[at].word in words or (metrics and self[at].metrics is not None):
            at += step
        return at

    def in_clause(self, at: int, places: Iterable[int]) -> list[int]:
        return [place for place in places if self._clauses[place] == self._clauses[at]]

    def lead(self, at: int) -> int:
        """The place before a number, its hedges aside."""
        before = self.skip(at, -1, (w.HEDGES.keys() | w.ARTICLES | {"than"}) - {"'s"})
        if self[before + 1].word in ("than", "least", "most") and self.hedge(at):
            before -= 1
        return before - 2 * (self[before].word == "to" and self[before - 1].word == "close")

    def hedge(self, at: int) -> w.Hedge | None:
        word, earlier = self[at - 1].word, self[at - 2].word
        if self[at + 1].word in ("<above", "<below"):
            return w.HEDGES[self[at + 1].word[1:]]
        if word == "than" and earlier in _QUANTIFIERS:
            is_above = (earlier in ("more", "greater")) != (self[at - 3].word in ("no", "not"))
            return "above" if is_above else "below"
        if word in ("a", "an"):
            return w.HEDGES.get(earlier)
        return "about" if (earlier, word) == ("close", "to") else w.HEDGES.get(word)

    def cue_after(self, at: int) -> int | None:
        """As in `3× faster`, and `a 12% time reduction`."""
        after = self.skip(at, 1, w.words("as relative absolute - 's"), metrics=True)
        return after if after in self.cues and self[after].word not in ("up", "down") else None

    def direction(self, at: int) -> w.Direction | None:
        """Of a number, or of a cue itself."""
        aside = next((n for n in range(at, len(self.tokens)) if self._opens_a_remark(n)), None)
        own = [cue for cue in self.in_clause(at, self.cues) if aside is None or cue < aside]
        # One that follows another number is that number's.
        free = [cue for cue in own if cue not in map(self.cue_after, self.numbers)] or own
        nearest = [self.cue_after(at), *(cue for cue in free[::-1] if cue < at), *free]
        cue = at if at in own else next((each for each in nearest if each is not None), None)
        if cue is None:
            return None
        direction = w.DIRECTIONS[self[cue].word]
        if self[cue].word in ("longer", "long", "shorter") and not self.in_clause(
            cue, self.metrics
        ):
            return "slower" if direction == "up" else "faster"
        if direction in ("up", "down") and w.SPEED & {self[cue + n].word for n in range(-2, 3)}:
            return "faster" if direction == "up" else "slower"
        return w.OPPOSITES.get(direction, direction) if self[cue - 1].word == "less" else direction

    def _opens_a_remark(self, at: int) -> bool:
        return self[at].word == "which" and self[at + 1].word in w.UNASSERTED | {"matters", "makes"}

    def _is_cue(self, at: int) -> bool:
        word, before, after = self[at].word, self[at - 1], self[at + 1]
        if word in w.ONLY_AFTER_AS:
            return before.word == "as" and bool(self[at - 2].number)
        if word in w.ONLY_AFTER_A_NUMBER:
            return bool(before.number or after.number) or after.word == "of"
        if word in ("up", "down"):
            is_particle = bool(self.words & {"speeds", "sped", "speed", "slows", "slowed"})
            return (after.word in ("from", "by") or bool(after.number)) and not is_particle
        if word in _QUANTIFIERS and (
            after.number or (after.word == "than" and self[at + 2].number)
        ):
            return False  # a hedge
        gives_way = word in ("more", "less", "falls", "fell") and after.word in w.DIRECTIONS
        return word in w.DIRECTIONS and not gives_way

    def _number_clauses(self) -> list[int]:
        numbers, clause, has_result, is_aside = [], 0, False, self[0].word in w.OPENS_AN_ASIDE
        for at, token in enumerate(self.tokens):
            has_result |= bool(token.number) or at in self.cues
            is_new_subject = (
                token.word == "and"
                and self[self.skip(at, 1, w.ARTICLES)].node
                and not self[at - 1].node
                and has_result
            )
            if token.word in w.CLAUSE_ENDS or is_new_subject or (is_aside and token.word == ","):
                clause, has_result, is_aside = clause + 1, False, is_aside and not at
            numbers.append(clause)
        return numbers
