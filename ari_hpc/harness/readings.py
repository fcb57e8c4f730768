"""Turns what a measuring program printed into numbers, or into a cause that reveals no answer."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.domain.report import Failure, Value
from ari_hpc.errors import suggest
from ari_hpc.settings import expressions
from ari_hpc.settings.experiment import Experiment
from ari_hpc.text import one_line

MAX_NAMES = 1000
MAX_NESTING = 8
MAX_MAGNITUDE = 1e150  # so that squares and sums stay finite

LARGEST_SOURCE = 1024**2
MOST_BYTES = 16 * 1024**2
SHORTEST_PART = 8  # a shorter line of source counts only where it is a whole line of output
MOST_LINES = 30
LONGEST_LINE = 1000

_HIDDEN = "[a line of the evaluator]"
# A traceback's underlining, a shell's trace, and a compiler's or a test runner's excerpt.
_ECHO = re.compile(r"\s*(\|?[\s~^]*[~^][\s~^]*$|\++ |\d+\s*\| )")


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
    """Yields the numeric fields, except names that start with `_`, which are the harness's."""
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


def redact_evaluator_source(output: str, evaluator: Path, command: str) -> str:
    source = _lines_of(evaluator) | {line.strip() for line in command.splitlines()}
    parts = sorted((line for line in source if len(line) >= SHORTEST_PART), key=len, reverse=True)
    shown = []
    for line in output.strip().splitlines()[-MOST_LINES:]:
        if _ECHO.match(line) or line.strip() in source:
            continue
        if len(line) > LONGEST_LINE:
            line = _cut(line, parts)
        for part in parts:
            line = line.replace(part, _HIDDEN)
        shown.append(line)
    return "\n".join(shown)


def _cut(line: str, parts: list[str]) -> str:
    """Cuts before any line of source, since a piece of one would not be recognised."""
    start = line[: LONGEST_LINE + SHORTEST_PART]
    places = (start.find(part[:SHORTEST_PART]) for part in parts)
    return f"{line[: min([LONGEST_LINE, *(place for place in places if place >= 0)])]}…"


def _lines_of(folder: Path) -> set[str]:
    files = (entry for entry in folders.walk_if_there(folder) if entry.kind == "file")
    lines: set[str] = set()
    total = 0
    for entry in sorted(files, key=lambda entry: entry.size):
        total += entry.size
        if entry.size > LARGEST_SOURCE or total > MOST_BYTES:
            break
        text = (folder / entry.path).read_text("utf-8-sig", errors="replace")
        lines.update(line.strip() for line in text.splitlines())
    return lines
