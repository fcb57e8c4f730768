"""Turns the judge's axes, each from 0 to 1, into one score."""

import math
from collections.abc import Mapping

from ari_hpc.settings.schema import Composite

FLOOR = 0.01


def composite(kind: Composite, scores: Mapping[str, float], weights: Mapping[str, float]) -> float:
    """An axis without a weight has weight 1; one of weight 0 does not count."""
    axes = [(score, weights.get(axis, 1)) for axis, score in scores.items() if weights.get(axis, 1)]
    total = sum(weight for _, weight in axes)
    match kind:
        case "arithmetic_mean":
            return sum(weight * score for score, weight in axes) / total
        case "harmonic_mean":
            return total / sum(weight / max(score, FLOOR) for score, weight in axes)
        case "geometric_mean":
            logs = (weight * math.log(max(score, FLOOR)) for score, weight in axes)
            return math.exp(sum(logs) / total)
        case "weighted_min":
            # The weakest axis decides, but a light one can pull down only by its weight's share.
            heaviest = max(weight for _, weight in axes)
            return min(max(score, 1 - weight / heaviest) for score, weight in axes)
