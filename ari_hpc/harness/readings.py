"""Turns what a measuring program printed into numbers, or into the reason why there are none."""

import json
import math
from collections.abc import Iterator

from ari_hpc.checkpoint.report import Failure, Value
from ari_hpc.errors import suggest
from ari_hpc.settings import expressions
from ari_hpc.settings.experiment import Experiment
from ari_hpc.text import one_line

MAX_NAMES = 1000
MAX_NESTING = 8
MAX_MAGNITUDE = 1e150  # so that squares and sums stay finite


class MeasurementFailed(Exception):
    def __init__(self, failure: Failure, cause: str) -> None:
        super().__init__(cause)
        self.failure, self.cause = failure, cause


def read_values(text: str, source: str, experiment: Experiment) -> dict[str, Value]:
    try:
        fields = json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        found = f"`{one_line(text, 200)}`" if text.strip() else "empty"
        raise _bad(f'{source} should be a JSON object such as {{"score": 1.5}}, but is {found}.')
    values = dict(_numbers(fields, "", 0))
    metric = experiment.metric
    for name, value in list(values.items()):
        if flaw := _flaw(value):
            if metric in (None, name):
                raise _bad(f"`{name}` is {flaw}.")
            del values[name]  # a constraint that needs it then fails
    if metric and metric not in values:
        if metric in fields:
            raise _bad(f"`{metric}` is {one_line(json.dumps(fields[metric]), 80)}, not a number.")
        hint = suggest(metric, values, f"It has: {one_line(', '.join(fields), 200) or 'nothing'}.")
        raise _bad(f"{source} has no `{metric}`. {hint}")
    if not values or len(values) > MAX_NAMES:
        raise _bad(
            f"{source} should hold from 1 to {MAX_NAMES:,} measurements, not {len(values):,}."
        )
    return values


def check_constraints(values: dict[str, Value], experiment: Experiment) -> None:
    for constraint in experiment.constraints:
        try:
            holds = expressions.holds(constraint, values)
        except ValueError as error:
            raise _bad(f"The constraint `{constraint}` cannot be checked: {error}.") from None
        if not holds:
            seen = ", ".join(
                f"{name} = {values[name]}" for name in expressions.names_in(constraint)
            )
            cause = f"The constraint `{constraint}` is broken: {one_line(seen, 300)}."
            raise MeasurementFailed("constraint", cause)


def _numbers(fields: dict[str, object], prefix: str, depth: int) -> Iterator[tuple[str, Value]]:
    """Text is passed over. So are names that start with `_`, which are the harness's own."""
    for key, value in fields.items():
        name = prefix + key
        if name.startswith("_"):
            continue
        if isinstance(value, dict) and depth < MAX_NESTING:
            yield from _numbers(value, f"{name}.", depth + 1)
        elif isinstance(value, float | bool):
            yield name, float(value)
        elif isinstance(value, list) and value and all(isinstance(v, float | bool) for v in value):
            yield name, [float(item) for item in value]


def _flaw(value: Value) -> str | None:
    for number in value if isinstance(value, list) else [value]:
        if not math.isfinite(number):
            return f"{number}, not a finite number"
        if abs(number) > MAX_MAGNITUDE:
            return f"{number}, beyond the limit of {MAX_MAGNITUDE}"
    return None


def _bad(cause: str) -> MeasurementFailed:
    return MeasurementFailed("measurement", cause)
