"""Summary statistics and significance tests, for the `benchmark` skill."""

import math
import statistics
from typing import Literal

from pydantic import BaseModel

from ari_hpc.checkpoint.confirmation import Estimate
from ari_hpc.errors import BadInput
from ari_hpc.search.estimates import ERROR_RATE, estimate

Test = Literal["welch", "paired", "mann_whitney"]


class Summary(BaseModel):
    count: int
    mean: Estimate
    stdev: float
    median: float
    min: float
    max: float


class Comparison(BaseModel):
    test: Test
    difference: float  # of the means, second less first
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


def compare(first: list[float], second: list[float], test: Test = "welch") -> Comparison:
    from scipy import stats

    _check(first, second)
    if test == "paired" and len(first) != len(second):
        raise BadInput("A paired test needs two lists of one length.")
    if test == "mann_whitney":
        p_value = stats.mannwhitneyu(first, second).pvalue
    elif test == "paired":
        p_value = stats.ttest_rel(first, second).pvalue
    else:
        p_value = stats.ttest_ind(first, second, equal_var=False).pvalue
    p_value = 1.0 if math.isnan(p_value) else float(p_value)  # both are the same constant
    difference = statistics.fmean(second) - statistics.fmean(first)
    return Comparison(
        test=test, difference=difference, p_value=p_value, significant=p_value < ERROR_RATE
    )


def _check(*samples: list[float]) -> None:
    if any(len(each) < 2 or not all(abs(value) < 1e150 for value in each) for each in samples):
        raise BadInput("Give at least two finite numbers in each list.")
