"""The statistics of repeats, and the verdict of a confirmation."""

import math
import statistics
from collections.abc import Sequence
from functools import cache

from ari_hpc.domain.report import Confirmation, Contender, Estimate, Repeat, Value
from ari_hpc.search.node import is_same
from ari_hpc.settings.experiment import Experiment

ERROR_RATE = 0.05


def p_value(t: float, freedom: float) -> float:
    """Returns the two-sided p-value of Student's t. SciPy would add 140 MB for this."""
    import mpmath

    try:
        share = freedom / (freedom + t * t)
        return float(mpmath.betainc(freedom / 2, 0.5, 0, share, regularized=True))
    except ValueError:  # it is too near to zero to be computed
        return 0


@cache
def critical_value(error_rate: float, freedom: int) -> float:
    """Returns the t whose two-sided p-value is `error_rate`, found by bisection."""
    low, high = 0.0, 1 / error_rate  # above even that of one degree of freedom
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if p_value(middle, freedom) > error_rate else (low, middle)
    return high


def as_number(value: Value) -> float:
    return statistics.mean(value) if isinstance(value, list) else value


def samples(repeats: Sequence[Repeat], metric: str) -> list[float]:
    return [as_number(repeat.values[metric]) for repeat in repeats]


def means(repeats: Sequence[Repeat]) -> dict[str, Value]:
    """Averages the names that every repeat has, and lists of one length element by element."""
    names = [name for name in repeats[0].values if all(name in each.values for each in repeats)]
    return {name: _mean([repeat.values[name] for repeat in repeats]) for name in names}


def _mean(values: list[Value]) -> Value:
    lists = [value for value in values if isinstance(value, list)]
    if not lists:
        return statistics.mean(map(as_number, values))
    if len(lists) == len(values) and len(set(map(len, lists))) == 1:
        return [statistics.mean(place) for place in zip(*lists, strict=True)]
    return lists[0]


def agree(repeats: Sequence[Repeat], metric: str | None) -> bool | None:
    """Says whether the metric (without one, every value) repeats. None if there is no pair."""
    if len(repeats) < 2:
        return None
    if metric is None:
        return all(repeat.values == repeats[0].values for repeat in repeats)
    first, *others = samples(repeats, metric)
    return all(is_same(first, other) for other in others)


def estimate(values: Sequence[float], picked_from: int = 1) -> Estimate:
    """Returns Student's interval, widened for having picked the best of several (Bonferroni)."""
    mean, spread = statistics.mean(values), statistics.stdev(values)
    if not spread:
        return Estimate(mean=mean, low=mean, high=mean)
    quantile = critical_value(ERROR_RATE / picked_from, len(values) - 1)
    margin = quantile * spread / math.sqrt(len(values))
    return Estimate(mean=mean, low=mean - margin, high=mean + margin)


def conclude(
    contenders: list[Contender], baseline_id: str | None, experiment: Experiment, hostname: str
) -> Confirmation:
    """Picks the winner. `contenders` come best first, and were measured with the same seeds."""
    standing = [contender for contender in contenders if not contender.cause]
    for contender in standing:
        numbers = [name for name, mean in means(contender.repeats).items() if type(mean) is float]
        names = dict.fromkeys([*numbers, *filter(None, [experiment.metric])])
        contender.estimates = {name: estimate(samples(contender.repeats, name)) for name in names}
    metric = experiment.metric
    if metric is None or not standing:
        winner_id = standing[0].node_id if standing else None
        return Confirmation(hostname=hostname, contenders=contenders, winner=winner_id)

    baseline = next((each for each in standing if each.node_id == baseline_id), None)
    winner = max(standing, key=lambda each: experiment.merit(each.estimates[metric].mean))
    gain = None
    if baseline and is_same(winner.estimates[metric].mean, baseline.estimates[metric].mean):
        winner = baseline
    if baseline and winner is not baseline:
        pairs = zip(samples(winner.repeats, metric), samples(baseline.repeats, metric), strict=True)
        gains = [0 if is_same(new, old) else experiment.merit(new - old) for new, old in pairs]
        gain = estimate(gains, picked_from=len(standing) - 1)
    return Confirmation(hostname=hostname, contenders=contenders, winner=winner.node_id, gain=gain)
