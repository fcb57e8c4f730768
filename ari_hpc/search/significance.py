"""Summary statistics and significance tests, for the `benchmark` skill."""

import math
import statistics
from bisect import bisect_left, bisect_right
from collections import Counter
from typing import Literal

from pydantic import BaseModel

from ari_hpc.domain.report import Estimate
from ari_hpc.errors import BadInput
from ari_hpc.search import estimates
from ari_hpc.search.estimates import ERROR_RATE, estimate

Test = Literal["welch", "paired", "mann_whitney"]


class Summary(BaseModel):
    count: int
    mean: Estimate
    stdev: float
    median: float
    min: float
    max: float


class Significance(BaseModel):
    test: Test
    difference: float  # the second mean minus the first
    p_value: float  # two-sided
    significant: bool


def summarize(values: list[float]) -> Summary:
    _check(values)
    return Summary(
        count=len(values),
        mean=estimate(values),
        stdev=statistics.stdev(values),
        median=statistics.median(values),
        min=min(values),
        max=max(values),
    )


def compare(first: list[float], second: list[float], test: Test = "welch") -> Significance:
    _check(first, second)
    if test == "paired" and len(first) != len(second):
        raise BadInput("A paired test needs two lists of one length.")
    p_value = {"welch": _welch, "paired": _paired, "mann_whitney": _by_rank}[test](first, second)
    difference = statistics.fmean(second) - statistics.fmean(first)
    return Significance(
        test=test, difference=difference, p_value=p_value, significant=p_value < ERROR_RATE
    )


def _welch(first: list[float], second: list[float]) -> float:
    a, b = (statistics.variance(each) / len(each) for each in (first, second))
    share = a / (a + b) if a + b else 0.5
    freedom = 1 / (share**2 / (len(first) - 1) + (1 - share) ** 2 / (len(second) - 1))
    return _by_t(statistics.mean(second) - statistics.mean(first), a + b, freedom)


def _paired(first: list[float], second: list[float]) -> float:
    gains = [new - old for old, new in zip(first, second, strict=True)]
    return _by_t(statistics.mean(gains), statistics.variance(gains) / len(gains), len(gains) - 1)


def _by_t(difference: float, variance: float, freedom: float) -> float:
    if not variance:
        return 0.0 if difference else 1.0
    return estimates.p_value(difference / math.sqrt(variance), freedom)


def _by_rank(first: list[float], second: list[float]) -> float:
    """Mann and Whitney's test: exact for a short list without ties, else by the normal curve."""
    few, many = sorted(map(sorted, (first, second)), key=len)
    m, n = len(few), len(many)
    wins = sum(bisect_left(many, value) + bisect_right(many, value) for value in few) / 2
    fewer_wins = min(wins, m * n - wins)
    ties = sum(count**3 - count for count in Counter(first + second).values())
    if m <= 8 and not ties:
        return min(2 * sum(_orders_by_wins(m, n)[: int(fewer_wins) + 1]) / math.comb(m + n, m), 1)
    variance = m * n / 12 * (m + n + 1 - ties / ((m + n) * (m + n - 1)))
    lead = m * n / 2 - fewer_wins - 0.5
    return math.erfc(lead / math.sqrt(2 * variance)) if lead > 0 else 1


def _orders_by_wins(m: int, n: int) -> list[int]:
    """The coefficients of the Gaussian binomial: each step is × (1 − x^(n+k)) ÷ (1 − x^k)."""
    counts = [1, *[0] * (m * n)]
    for k in range(1, m + 1):
        for wins in range(m * n, n + k - 1, -1):
            counts[wins] -= counts[wins - n - k]
        for wins in range(k, m * n + 1):
            counts[wins] += counts[wins - k]
    return counts


def _check(*samples: list[float]) -> None:
    if any(len(each) < 2 or not all(abs(value) < 1e150 for value in each) for each in samples):
        raise BadInput("Give at least two finite numbers in each list.")
