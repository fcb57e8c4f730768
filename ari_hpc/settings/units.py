"""Durations, sizes and counts, as people and Slurm write them."""

import re
import unicodedata
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer

_SECONDS = {
    name: seconds
    for names, seconds in {
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
    }.items()
    for name in names.split()
}
_NUMBER = r"\d{1,30}(?:\.\d+)?"
_AMOUNT = rf"({_NUMBER})\s*([a-z]+)\s*"


def _normal(value: object) -> str:
    return unicodedata.normalize("NFKC", str(value)).strip().lower()


def parse_duration(value: object, bare_unit: str = "s") -> float:
    text = _normal(value)
    if re.fullmatch(_NUMBER, text):
        text += bare_unit
    if re.fullmatch(f"(?:{_AMOUNT})+", text):
        amounts = re.findall(_AMOUNT, text)
        if all(unit in _SECONDS for _, unit in amounts):
            return sum(float(number) * _SECONDS[unit] for number, unit in amounts)
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text) or re.fullmatch(
        r"(\d+)-(\d+)(?::(\d\d))?()", text
    ):
        return sum(int(n or 0) * _SECONDS[u] for n, u in zip(clock.groups(), "dhms", strict=True))
    if re.fullmatch(r"\d+:\d\d", text):
        raise ValueError("that could be hours or minutes; write it like 1h30m or 1:30:00")
    raise ValueError("write a duration like 45s, 90m, 2h or 1:30:00")


def parse_size(value: object) -> int:
    """Bytes. Units are powers of 1024 and a bare number is megabytes, as in Slurm."""
    match = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])i?b?)?", _normal(value))
    if not match:
        raise ValueError("write a size like 500M or 16G")
    return int(float(match[1]) * 1024 ** (1 + "kmgt".index(match[2] or "m")))


def parse_count(value: object) -> int:
    text = re.sub(r"(?<=\d)[,_ ](?=\d{3}\b|\d{3}_)", "", _normal(value))
    match = re.fullmatch(rf"({_NUMBER}(?:e\d\d?)?)\s*([km]?)", text)
    number = float(match[1]) * {"": 1, "k": 10**3, "m": 10**6}[match[2]] if match else 0.5
    if abs(number - round(number)) > 1e-6 or re.fullmatch(r"\d+\.000", text):
        raise ValueError("write a whole number like 2000000, 500k or 2M")
    return round(number)


def format_duration(seconds: float) -> str:
    for unit in "dhm":
        if seconds and seconds % _SECONDS[unit] == 0:
            return f"{seconds / _SECONDS[unit]:.0f}{unit}"
    return f"{seconds:.3f}".rstrip("0").rstrip(".") + "s"


def format_size(size: int) -> str:
    for power, unit in ((4, "T"), (3, "G"), (2, "M")):
        if size and size % 1024**power == 0:
            return f"{size // 1024**power}{unit}"
    return f"{-(-size // 1024)}K"


_AS_DURATION = PlainSerializer(format_duration, when_used="json")

Count = Annotated[int, Field(gt=0), BeforeValidator(parse_count)]
Duration = Annotated[float, BeforeValidator(parse_duration), _AS_DURATION]
TimeLimit = Annotated[Duration, Field(gt=0)]
# Slurm's users mean minutes by a bare number.
JobTime = Annotated[
    float, Field(ge=60), BeforeValidator(partial(parse_duration, bare_unit="m")), _AS_DURATION
]
Size = Annotated[
    int, Field(gt=0), BeforeValidator(parse_size), PlainSerializer(format_size, when_used="json")
]
