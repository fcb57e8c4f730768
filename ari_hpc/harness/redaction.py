"""Takes the evaluator's own lines out of what it printed, since they may hold the answers."""

import re
from pathlib import Path

from ari_hpc.checkpoint import folders

LARGEST_SOURCE = 1024**2
MOST_BYTES = 16 * 1024**2
SHORTEST_PART = 8  # a shorter line of source counts only where it is a whole line of output
MOST_LINES = 30
LONGEST_LINE = 1000

_HIDDEN = "[a line of the evaluator]"
# A traceback's underlining, a shell's trace, and a compiler's or a test runner's excerpt.
_ECHO = re.compile(r"\s*(\|?[\s~^]*[~^][\s~^]*$|\++ |\d+\s*\| )")


def without_source(output: str, evaluator: Path, command: str) -> str:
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
    """Before any line of source, or the cut could leave a part of one that is not recognised."""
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
