"""Looks for the measurements that make a statement true."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations, product
from typing import NamedTuple

from ari_hpc.checkpoint.science_data import NodeData, Reading, ScienceData
from ari_hpc.domain.report import Estimate
from ari_hpc.gate.findings import Derivation, Flaw
from ari_hpc.gate.formulas import VALUES, Names
from ari_hpc.gate.metrics import Glossary, Metric
from ari_hpc.gate.numbers import Number
from ari_hpc.gate.sentence import ANY_NODE, COUNTED, DIFFERENCES, PEAKS, THRESHOLDS
from ari_hpc.gate.statements import Readings, Statement, Topic
from ari_hpc.gate.tokens import BASELINE, BEST, PARENT
from ari_hpc.search.node import ROOT

MAX_METRICS_TRIED = 20  # where none is named

_MEASURED_COMPARISONS = {"speedup", "ratio", "gain", "improvement", "reduction", "factor"}
_MEASURED_SHARES = {"efficiency", "fraction", "utilization"}


def values(said: Statement, metric: Metric, reading: Reading) -> Iterator[float]:
    is_percent = said.amount.mark in ("percent", "points")
    is_fraction = is_percent and abs(reading.mean) <= 1 and not metric.words & {"percent", "pct"}
    if said.formula == "spread":
        parts = reading.spreads
        if is_percent and reading.mean and (metric.family or not is_fraction):
            yield from (100 * spread / abs(reading.mean) for spread in parts)
    elif said.formula == "bound":
        parts = (
            [reading.interval.low, reading.interval.high] if reading.interval else [reading.mean]
        )
    else:
        places = reading.value if isinstance(reading.value, list) and not said.hedge else []
        parts = [reading.mean, *places]
    scales = [100] if is_fraction else metric.scales(said.amount.unit)
    yield from (part * scale for part, scale in product(parts, scales))


def comparisons(said: Statement, metric: Metric, new: float, old: float) -> Iterator[float]:
    assert said.amount.number
    is_signed = said.amount.number.is_signed and said.formula != "ratio"
    for sign in [1] if is_signed else signs(said, metric):
        change = sign * (new - old)
        if said.formula == "difference":
            yield from (change * scale for scale in metric.scales(said.amount.unit))
        elif said.formula == "points":
            yield change * (100 if max(abs(new), abs(old)) <= 1 else 1)
        elif said.formula == "percent" and old:
            yield 100 * change / abs(old)
            if new and said.direction == "faster" and sign < 0:  # twice as fast is 100% faster
                yield 100 * (old / new - 1)
        elif said.formula == "ratio" and sign < 0 and said.direction:
            yield from [old / new] if new else []
        elif old:
            yield new / old * (100 if said.amount.mark == "percent" else 1)


def ends_of_gain(said: Statement, metric: Metric, gain: Estimate) -> Iterator[float]:
    ends = [gain.high - gain.mean] if said.formula == "spread" else [gain.low, gain.high]
    return (end * scale for end, scale in product(ends, metric.scales(said.amount.unit)))


def signs(said: Statement, metric: Metric) -> list[int]:
    """Which way the metric goes from the reference to the subject, if the text is right."""
    better, faster = metric.better, metric.faster or metric.better
    ways = {
        "up": 1,
        "better": better,
        "faster": faster,
        "down": -1,
        "worse": -better,
        "slower": -faster,
    }
    sign = ways[said.direction] if said.direction else 0
    return [sign] if sign else [1, -1]


def pairs(subject: NodeData, reference: NodeData, name: str) -> list[tuple[float, float]]:
    """Both as measured again, or both as in the search, or each as a table would show it."""
    sources = (
        (subject.confirmed, reference.confirmed),
        (subject.searched, reference.searched),
        (subject.readings, reference.readings),
    )
    return [(new[name].mean, old[name].mean) for new, old in sources if name in new and name in old]


class Givens(NamedTuple):
    """Numbers that may be mentioned without being results."""

    parameters: set[float]
    node_counts: set[float]


class Candidate(NamedTuple):
    value: float
    metric: str
    nodes: tuple[str, ...]


@dataclass
class Deriver:
    """For one sentence."""

    data: ScienceData
    glossary: Glossary
    givens: Givens
    topic: Topic
    words: set[str]
    _last: Candidate | None = None  # what a spread or a bound must belong to

    def derive(self, readings: Readings) -> Derivation | None:
        """None for what is no result: a count, a parameter, a true order. Raises Flaw."""
        first, number = readings[0], readings[0].amount.number
        if number is None:
            (self._check_order if first.formula == "order" else self._check_extreme)(first)
            return None
        if not first.is_tied and self._is_given(number, first.counts):
            return None
        if not (first.is_tied or first.metrics) and number.text.isdecimal() and number.value < 100:
            readings = []  # it would equal some measurement or other by chance
        flaws, self._last = [], self._last if first.formula in ("spread", "bound") else None
        for said in readings:
            try:
                return self._derive(said, number)
            except Flaw as flaw:
                flaws.append(flaw)
        is_threshold = first.formula == "value" and self.words & THRESHOLDS
        if is_threshold and self._is_given(number, ""):
            return None
        if first.is_tied or first.metrics:
            raise flaws[0]
        raise Flaw("uncovered_number", f"Nothing in the run gives {number.text}.")

    def _is_given(self, number: Number, counts: str) -> bool:
        known = self.givens.node_counts if counts in COUNTED else self.givens.parameters
        is_year = number.text.isdecimal() and 1900 < number.value < 2100
        return abs(number.value) in known or is_year

    def _derive(self, said: Statement, number: Number) -> Derivation:
        expected = None
        whole = self._last if said.formula in ("spread", "bound") else None
        for each in self._candidates(said):
            if whole and each[1:] != whole[1:]:
                continue
            if self._matches(said, number, each.value):
                self._last = each
                if said.formula not in VALUES:
                    self._refuse_gain_within_noise(said, each)
                return Derivation(text=number.text, formula=said.formula, **each._asdict())
            expected = expected or each
        if expected is None:
            raise Flaw("missing_evidence", f"No measurement can give {number.text}.")
        what = f"{said.formula} of {expected.metric} for {' against '.join(expected.nodes)}"
        raise Flaw(
            "numeric_mismatch", f"It says {number.text}, but the {what} is {expected.value:.6g}."
        )

    def _matches(self, said: Statement, number: Number, actual: float) -> bool:
        if said.hedge == "about":
            is_near = self.data.contract.tolerance.allows(number.value, actual)
            return is_near or number.rounds(actual, coarsely=True)
        if said.hedge:
            return actual >= number.value if said.hedge == "above" else actual <= number.value
        return number.rounds(actual)

    def _candidates(self, said: Statement) -> Iterator[Candidate]:
        if said.formula in VALUES and said.of == "value":
            yield from self._values(said, self._metrics(said))
        elif said.formula == "share" and self.words & PEAKS and not said.references:
            yield from self._shares_of_peak(said)
        else:
            if not said.references:  # a node may have measured the comparison itself
                own = [m for m in self.glossary.metrics if m.words & _MEASURED_COMPARISONS]
                as_value = replace(said, formula=said.formula if said.of != "value" else "value")
                yield from self._values(as_value, own)
            yield from self._comparisons(said)

    def _values(self, said: Statement, metrics: list[Metric]) -> Iterator[Candidate]:
        for node, metric in product(self._subjects(said), metrics):
            for readings in (node.confirmed, node.searched):
                found = (
                    values(said, metric, readings[metric.name]) if metric.name in readings else ()
                )
                found = map(abs, found) if "magnitude" in self.words else found
                yield from (Candidate(value, metric.name, (node.id,)) for value in found)

    def _comparisons(self, said: Statement) -> Iterator[Candidate]:
        subjects, metrics, gain = self._subjects(said), self._metrics(said), self.data.gain
        for subject, metric in product(subjects, metrics):
            for reference in self._references(said, subject):
                nodes = subject.id, reference.id
                if said.formula not in VALUES:
                    both = pairs(subject, reference, metric.name)
                    if "magnitude" in self.words:
                        both = [(abs(new), abs(old)) for new, old in both]
                    found = [v for pair in both for v in comparisons(said, metric, *pair)]
                elif (
                    gain and metric.name == self.data.metric and nodes == (self.data.best_id, ROOT)
                ):
                    found = [*ends_of_gain(said, metric, gain)]
                else:
                    found = []
                yield from (Candidate(value, metric.name, nodes) for value in found)
        if not said.references and said.formula not in VALUES and self.words & DIFFERENCES:
            yield from self._gaps(replace(said, direction=None), subjects[0])

    def _gaps(self, said: Statement, node: NodeData) -> Iterator[Candidate]:
        """As between a node's training and test accuracy."""
        own = [m for m in self.glossary.metrics if m.name in node.readings][:MAX_METRICS_TRIED]
        for one, other in permutations(own, 2):
            if one.words & other.words and one in (said.metrics or [one]):
                means = (node.readings[each.name].mean for each in (one, other))
                for value in comparisons(said, one, *means):
                    yield Candidate(value, f"{one.name} against {other.name}", (node.id,))

    def _shares_of_peak(self, said: Statement) -> list[Candidate]:
        metrics = self.glossary.metrics
        peaks = [each for each in metrics if each.faster > 0 and each.words & PEAKS]
        shares = [each for each in metrics if each.words & _MEASURED_SHARES]
        found = [*self._values(replace(said, formula="value"), shares)]
        for node, peak, metric in product(self._subjects(said), peaks, metrics):
            top, own = node.readings.get(peak.name), node.readings.get(metric.name)
            if top and top.mean and own and metric not in peaks and metric.family == peak.family:
                found.append(Candidate(100 * own.mean / top.mean, metric.name, (node.id,)))
        if not found:
            raise Flaw("placeholder_denominator", "No peak was measured for it to be a share of.")
        return found

    def _check_order(self, said: Statement) -> None:
        if not said.references:
            is_ours = said.subjects == (BEST,) or not (said.subjects or said.metrics)
            if is_ours and said.direction in ("better", "faster"):
                self._refuse_gain_within_noise(
                    said, Candidate(0, self.data.metric, (self.data.best_id, ROOT))
                )
            return
        metrics = self._metrics(said)
        for subject, metric in product(self._subjects(said), metrics):
            for reference in self._references(said, subject):
                both = pairs(subject, reference, metric.name)
                if any(sign * (new - old) > 0 for new, old in both for sign in signs(said, metric)):
                    self._refuse_gain_within_noise(
                        said, Candidate(0, metric.name, (subject.id, reference.id))
                    )
                    return
        raise Flaw("numeric_mismatch", f"The measurements of {metrics[0].name} go the other way.")

    def _check_extreme(self, said: Statement) -> None:
        subject, metrics = self._subjects(said)[0], self._metrics(said)
        named = self._resolve(said.references, subject)
        nodes = named if len(named) > 2 else [*self.data.nodes.values()]
        for metric, is_again in product(metrics, (False, True)):
            taken = {each.id: each.confirmed if is_again else each.searched for each in nodes}
            means = {
                name: own[metric.name].mean for name, own in taken.items() if metric.name in own
            }
            for sign in signs(said, metric) if subject.id in means else ():
                if sign * means[subject.id] >= max(sign * mean for mean in means.values()):
                    return
        raise Flaw("numeric_mismatch", f"Another node goes further in {metrics[0].name}.")

    def _refuse_gain_within_noise(self, said: Statement, found: Candidate) -> None:
        data = self.data
        is_the_gain = said.direction and found[1:] == (data.metric, (data.best_id, ROOT))
        is_frank = self.words & {"noise", "insignificant", "not", "no"}
        if is_the_gain and data.verdict in ("within_noise", "baseline_is_best") and not is_frank:
            raise Flaw("missing_evidence", "No gain over the baseline beyond noise was shown.")

    def _metrics(self, said: Statement) -> list[Metric]:
        metrics, everything = said.metrics, self.glossary.metrics
        if unit := said.amount.unit:
            in_unit = self.glossary.measured_in(unit)
            unitless = [each for each in metrics or () if not each.family and not each.better]
            metrics = [each for each in metrics or () if each in in_unit] or [*unitless, *in_unit]
        elif said.direction in ("faster", "slower") and said.formula not in VALUES:
            timed = [each for each in everything if each.faster]
            metrics = [each for each in metrics or () if each.faster] or timed or metrics
        if metrics is None:
            # An order, or a bound, would hold for some metric or other.
            is_exact = said.amount.number is not None and said.hedge in (None, "about")
            main = [each for each in everything if each.name == self.data.metric]
            others = everything[:MAX_METRICS_TRIED] if is_exact else []
            return [*self.topic.metrics, *main, *others]
        if not metrics:
            raise Flaw("missing_evidence", "It speaks of something that was never measured.")
        return self.glossary.on_the_split(metrics, self.words)

    def _subjects(self, said: Statement) -> list[NodeData]:
        spoken_of = self.data.nodes.get(self.topic.node or "", self.data.best)
        if said.subjects:
            return self._resolve(said.subjects, spoken_of)
        usual = self._resolve((BEST, *filter(None, [self.topic.node])), self.data.best)
        if self.words & ANY_NODE and not said.references:
            return [*usual, *(node for node in self.data.nodes.values() if node.searched)]
        return usual

    def _references(self, said: Statement, subject: NodeData) -> list[NodeData]:
        usual = (BEST,) if subject.id == ROOT else (BASELINE, PARENT)
        references = self._resolve(said.references or usual, subject)
        if alike := [node for node in references if node.is_measured_like(subject)]:
            return alike
        raise Flaw("missing_evidence", f"{subject.id} was not measured as {references[0].id} was.")

    def _resolve(self, names: Names, child: NodeData) -> list[NodeData]:
        ids = {BASELINE: ROOT, BEST: self.data.best_id, PARENT: child.parent_id}
        found = [*filter(None, (self.data.nodes.get(ids.get(name, name) or "") for name in names))]
        if not found:
            raise Flaw("operand_unresolved", f"The run has no {names[0]}.")
        if measured := [node for node in found if node.searched]:
            return measured
        raise Flaw("missing_evidence", f"{found[0].id} has no valid measurement.")
