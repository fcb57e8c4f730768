"""Reads a corpus, and scores the gate on it: `python -m tests.gate.corpus FILE`."""

import re
import sys
from pathlib import Path

from tests.gate.studies import TABLES, gate_for, study

_TEXT = r"((?:[^{}|]|\{[^{}|]*\})*)"
_CHOICE = re.compile(rf"\{{{_TEXT}\|{_TEXT}\}}")


def misjudged(file):
    """The count of pairs, the true statements that are flagged, and the false ones that pass."""
    gates = {name: gate_for(study(name)) for name in TABLES}
    pairs, flagged, missed = 0, [], []
    for line in file.read_text().splitlines():
        if re.fullmatch(r"\[\w+\]", line) and line[1:-1] in gates:
            gate = gates[line[1:-1]]
        elif line in ("[latex]", "[markdown]"):
            is_latex = line == "[latex]"
        elif line and not line.startswith("#"):
            true, false = _CHOICE.sub(r"\1", line), _CHOICE.sub(r"\2", line)
            assert true != false, line
            pairs += 1
            if findings := gate.check(true, file.parent, is_latex=is_latex).findings:
                flagged.append(f"{true}  ({findings[0].message})")
            if gate.check(false, file.parent, is_latex=is_latex).passed:
                missed.append(false)
    return pairs, flagged, missed


if __name__ == "__main__":
    pairs, flagged, missed = misjudged(Path(sys.argv[1]))
    print(
        "\n".join(
            [*(f"flagged: {each}" for each in flagged), *(f"missed: {each}" for each in missed)]
        )
    )
    print(f"Found {pairs - len(missed)} of {pairs} false; flagged {len(flagged)} of {pairs} true.")
