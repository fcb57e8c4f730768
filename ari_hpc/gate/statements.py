"""Works out what a sentence says: of which nodes and metric each number is, and by what formula."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ari_hpc.gate.formulas import VALUES, Formula, Names, Roles, formulas_of
from ari_hpc.gate.metrics import Metric
from ari_hpc.gate.sentence import (
    AFTER_A_RESULT,
    ARTICLES,
    CHANGE_NOUNS,
    COPULAS,
    DEVIATIONS,
    DIFFERENCES,
    DIRECTIONS,
    INTERVALS,
    LOOSE_GLUE,
    NEGATIONS,
    NOT_OF_ALL,
    RATIOS,
    REPEATS,
    SUPERLATIVES,
    UNASSERTED,
    Direction,
    Hedge,
    Sentence,
    words,
)
from ari_hpc.gate.tokens import BASELINE, PARENT, Token

_BEFORE_ITS_METRIC = DIRECTIONS.keys() | ARTICLES | DIFFERENCES | words("in of as relative -")


@dataclass(frozen=True)
class Statement:
    formula: Formula
    amount: Token  # the number and its unit; an order has only a unit
    subjects: Names = ()
    references: Names = ()
    metrics: list[Metric] | None = None  # None if none is named
    direction: Direction | None = None
    hedge: Hedge | None = None
    is_tied: bool = True  # to a node or a metric, so that it cannot be a count or a parameter
    counts: str = ""  # the word after it
    of: Formula = "value"  # what a spread or a bound belongs to


Readings = list[Statement]  # of one number, which is right if any of them is


@dataclass
class Topic:
    """What the paragraph has been speaking of."""

    node: str | None = None
    metrics: list[Metric] = field(default_factory=list)


class Reader:
    def __init__(self, sentence: Sentence, topic: Topic) -> None:
        self.sentence, self.topic = sentence, topic
        self._formulas = {at: formulas_of(sentence, at) for at in sentence.numbers}
        values = {at for at, formulas in self._formulas.items() if formulas[0] == "value"}
        self.roles = Roles(sentence, topic.node, values)

    def read(self) -> list[Readings]:
        said: list[Readings] = []
        for at in self.sentence.numbers:
            said.append(self._part_of_last(at, said) or self._readings(at))
        if "respectively" in self.sentence.words:
            said = self._paired_up(said)
        return [*said, *([each] for each in (*self._orders(said), *self._extremes()))]

    def next_topic(self) -> Topic:
        s = self.sentence
        subjects = [s[at].node for at in s.nodes if at not in self.roles.references]
        metrics = [metric for at in s.metrics for metric in s[at].metrics or ()]
        return Topic(next(iter(subjects), self.topic.node), metrics or self.topic.metrics)

    def _readings(self, at: int) -> Readings:
        s, readings = self.sentence, []
        for formula in self._formulas[at]:
            subjects, references = self.roles.compared(at)
            # `measured 5 times` compares nothing.
            is_count = formula == "ratio" and not (
                s.direction(at) or references or s.words & RATIOS
            )
            readings.append(
                Statement(
                    formula,
                    s[at],
                    subjects=self.roles.owner(at) if formula == "value" else subjects,
                    references=references,
                    metrics=self._metrics(at),
                    direction=s.direction(at),
                    hedge=s.hedge(at),
                    is_tied=self._is_tied(at) if formula == "value" else not is_count,
                    counts=s[at + 1].word,
                )
            )
        return readings

    def _metrics(self, at: int) -> list[Metric] | None:
        s = self.sentence
        after = s.skip(at + 2 if s[at + 1].word == "±" else at, 1, _BEFORE_ITS_METRIC)
        if s[after].node and s[after + 1].word == "'s":
            after += 2
        has_its_own = s[s.skip(after, 1, COPULAS | {"by"})].number and s[at + 1].word != "in"
        if s[after].metrics is not None and not (has_its_own and after > at + 1):
            return s[after].metrics
        free = [place for place in s.metrics if not s[place - 1].number]  # as in `12 iterations`
        own, before = s.in_clause(at, free), [place for place in free[::-1] if place < at]
        ranked = [*(place for place in before if place in own), *own, *before]
        if not ranked or s.skip(at, -1, LOOSE_GLUE) == ranked[0]:
            return s[ranked[0]].metrics if ranked else None
        # With other words between, any that the clause gives no number of its own may be meant.
        unused = [place for place in own if not s[s.skip(place, 1, LOOSE_GLUE | {"by"})].number]
        return [metric for place in (ranked[0], *unused) for metric in s[place].metrics or ()]

    def _is_tied(self, at: int) -> bool:
        s = self.sentence
        if s[at].unit or s[at].mark == "percent" or s[at + 1].metrics:
            return True
        before = s[s.skip(at, -1, LOOSE_GLUE)]
        stands_alone = at + 1 == len(s.tokens) or s[at + 1].word in AFTER_A_RESULT
        return stands_alone and bool(before.node or before.metrics is not None)

    def _part_of_last(self, at: int, said: list[Readings]) -> Readings:
        """A spread, or an end of an interval."""
        if not said:
            return []
        s, previous = self.sentence, self.sentence.numbers[len(said) - 1]
        between = {token.word for token in s.tokens[previous + 1 : at]}
        is_range = s[at + 1].word in ("to", "–", "-") and s[at + 3].word == ")"
        opens = between & INTERVALS or s[at - 1].word == "[" or between == {"(", ":"}
        opens = opens or (between == {"("} and is_range)
        formulas = [readings[0].formula for readings in said[-2:]]
        closes = formulas[-1] == "bound" and formulas[0] != "bound" and at == previous + 2
        is_spread = s[at - 1].word == "±" or (
            between & DEVIATIONS and s[at + 1].word not in REPEATS
        )
        if not (is_spread or opens or closes):
            return []
        amount = replace(s[at], unit=s[at].unit or said[-1][0].amount.unit)
        amount.mark = amount.mark or said[-1][0].amount.mark
        return [
            replace(
                last,
                formula="spread" if is_spread else "bound",
                of=last.of if last.formula in VALUES else last.formula,
                amount=amount,
                hedge=None,
            )
            for last in said[-1]
        ]

    def _paired_up(self, said: list[Readings]) -> list[Readings]:
        """`A and B reach 1 and 2, respectively`."""
        s = self.sentence
        heads = [
            number
            for number, (each, *_) in enumerate(said)
            if each.formula not in ("spread", "bound")
            and (each.is_tied or _is_listed(s, s.numbers[number]))
        ]
        subjects = [at for at in s.nodes if at not in self.roles.references]
        nodes = [s[at].node or "" for at in (subjects if len(subjects) == len(heads) else s.nodes)]

        def paired(each: Statement, place: int) -> Statement:
            if len(s.metrics) == len(heads) and len(subjects) != len(heads):
                return replace(each, metrics=s[s.metrics[place]].metrics, is_tied=True)
            if len(nodes) != len(heads):
                return each
            others = tuple(name for name in each.references if name not in nodes)
            return replace(each, subjects=(nodes[place],), references=others, is_tied=True)

        places = (sum(head <= number for head in heads) - 1 for number in range(len(said)))
        return [
            [paired(each, place) for each in readings] if place >= 0 else readings
            for readings, place in zip(said, places, strict=True)
        ]

    def _orders(self, said: list[Readings]) -> Iterator[Statement]:
        """Comparisons that have no number of their own."""
        s, first = self.sentence, dict(zip(self.sentence.numbers, said, strict=True))
        for cue in s.cues if not s.words & (UNASSERTED | NEGATIONS) else ():
            numbers = s.in_clause(cue, s.numbers)
            if any(first[at][0].formula not in VALUES for at in numbers):
                continue
            subjects, references = self.roles.compared(cue)
            tied = [at for at in numbers if first[at][0].is_tied]
            if any(s[s.lead(at)].word == "from" or s[at + 1].word == "<from" for at in tied):
                references = references or (BASELINE, PARENT)
            nearest = min(tied, key=lambda at: abs(at - cue), default=None)
            metrics = self._metrics(cue)
            is_named = s[s.skip(cue, 1, _BEFORE_ITS_METRIC)].metrics is not None
            yield Statement(
                "order",
                Token(unit=None if nearest is None or is_named else s[nearest].unit),
                subjects=subjects,
                references=references,
                metrics=metrics,
                direction=s.direction(cue),
            )

    def _extremes(self) -> Iterator[Statement]:
        """As in `node 5 has the lowest error`. The other nodes that it names may be its rivals."""
        s = self.sentence
        if s.words & (UNASSERTED | NEGATIONS | CHANGE_NOUNS | NOT_OF_ALL):
            return
        for at, token in enumerate(s.tokens):
            direction, nodes = SUPERLATIVES.get(token.word), s.in_clause(at, s.nodes)
            if not (direction and nodes and s[at - 1].word in ("the", "'s", "is")):
                continue
            following = s[s.skip(at, 1, words("measured observed recorded overall mean average"))]
            is_predicate = s[s.skip(at, -1, ARTICLES)].word in COPULAS - {"of", "("}
            metrics = following.metrics
            if metrics is None and is_predicate and following.word in ("", "of", "among", "is"):
                metrics = self._metrics(at)
            if metrics or direction in ("faster", "slower"):
                subjects = self.roles.compared(at)[0] or (s[nodes[0]].node or "",)
                rivals = tuple(s[node].node or "" for node in s.nodes)
                yield Statement("extreme", Token(), subjects, rivals, metrics, direction)


def _is_listed(sentence: Sentence, at: int) -> bool:
    neighbours = ((sentence[at + step], sentence[at + 2 * step]) for step in (-1, 1))
    return any(link.word in ("and", ",") and other.number for link, other in neighbours)
