"""What a statement's number would have to be, given two readings or one."""

from collections.abc import Iterator
from itertools import product

from ari_hpc.checkpoint.confirmation import Estimate
from ari_hpc.gate.metrics import Metric
from ari_hpc.gate.statements import Statement
from ari_hpc.science.data import NodeData, Reading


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
