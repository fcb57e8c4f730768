"""All output passes through here, so that no model's text can command a terminal."""

import json
import sys
from collections.abc import Sequence
from itertools import zip_longest

from ari_hpc.text import printable


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    """Prints to stderr, since stdout may be read by a program."""
    print(printable(text), file=sys.stderr, flush=True)


def complain(text: str) -> None:
    note(f"error: {text}")


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def say_table(rows: Sequence[Sequence[str]]) -> None:
    """No line is cut or wrapped, so that ids and paths can be copied."""
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    for row in rows:
        say("  ".join(map(str.ljust, row, widths)).rstrip())
