"""Shortens and defuses text that comes from users, models and their programs."""

import re
from collections.abc import Iterable
from pathlib import Path

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def cut_middle(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = max(limit, 0) // 2
    return (
        f"{text[:half]}\n[… {len(text) - 2 * half:,} characters cut …]\n{text[len(text) - half :]}"
    )


def one_line(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def listing(items: Iterable[object], most: int = 5) -> str:
    names = [*map(str, items)]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def fenced(text: str, info: str = "") -> str:
    """Wraps the text in a Markdown fence that nothing in it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{info}\n{text.rstrip()}\n{fence}"


def last_lines(text: str, count: int = 15) -> str:
    return "\n".join(text.strip().splitlines()[-count:])[-2000:]


def log_tail(file: Path, without: re.Pattern[str] | None = None) -> str:
    text = file.read_text(errors="replace") if file.exists() else ""
    return last_lines(without.sub("", text) if without else text, 5)


def printable(text: str) -> str:
    """Spells out what a terminal would obey rather than show."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def encodable(text: str) -> str:
    """Escapes lone surrogates, which file names and JSON can hold but UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
