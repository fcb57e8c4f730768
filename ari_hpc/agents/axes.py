"""The axes that the judge scores, and how their scores become one."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ari_hpc.domain.research import Plan
from ari_hpc.errors import BadInput, suggest
from ari_hpc.settings.schema import Composite
from ari_hpc.settings.venue import Venue
from ari_hpc.text import one_line

_PLAN_VERBS = {"metrics": "measure", "baselines": "compare with", "ablations": "try"}

FLOOR = 0.01


class Axis(NamedTuple):
    meaning: str
    advice: str


CORE = {
    "measurement_validity": Axis(
        "the numbers measure what the goal asks for",
        "make sure that the numbers measure what the goal asks for",
    ),
    "comparative_rigor": Axis(
        "there is a fair comparison", "compare with a fair baseline under the same conditions"
    ),
    "novelty": Axis(
        "it goes beyond the obvious", "try something further from the standard approach"
    ),
    "reproducibility": Axis(
        "a second run would give the same result",
        "fix seeds and settings, so that a second run gives the same result",
    ),
    "clarity_of_contribution": Axis(
        "it is clear what was gained, and by what",
        "isolate one change, so that its effect can be seen",
    ),
}


def venue_axes(venue: Venue) -> dict[str, Axis]:
    """Returns the core axes plus the venue's. Where both have a name, the core axis wins."""
    meanings = {each.name: each.description or each.name for each in venue.search_dimensions}
    added = {name: Axis(text, f"see to it that {text}") for name, text in meanings.items()}
    return CORE | {name: axis for name, axis in added.items() if name not in CORE}


def plan_axes(plan: Plan) -> Iterator[tuple[str, Axis]]:
    for part, items in plan:
        if wanted := one_line("; ".join(items), 300):
            yield f"plan_{part}", Axis(wanted, f"{_PLAN_VERBS[part]} {wanted}")


def check_weights(weights: Mapping[str, float], venue: Venue) -> None:
    always = venue_axes(venue)
    known = [*always, *(f"plan_{part}" for part in _PLAN_VERBS)]
    for name in weights:
        if name not in known:
            advice = suggest(name, known, f"The axes are {', '.join(known)}.")
            raise BadInput(f"`{name}` in `evaluator.weights` is not an axis.", advice)
    if not any(weights.get(name, 1) for name in always):
        raise BadInput("`evaluator.weights` are all 0.", "Give an axis a weight above 0.")


def composite(kind: Composite, scores: Mapping[str, float], weights: Mapping[str, float]) -> float:
    """Combines the scores. An axis's weight defaults to 1; one of weight 0 does not count."""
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
