"""Reads values as people and Slurm write them, durations and sizes too, and explains bad ones."""

import os
import re
import unicodedata
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
)

from ari_hpc.errors import BadInput
from ari_hpc.text import one_line

T = TypeVar("T")
_NUMBER = r"\d{1,30}(?:\.\d+)?"
Model = TypeVar("Model", bound=BaseModel)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_default=True, allow_inf_nan=False
    )


def _as_word(value: object) -> object:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _pattern(text: str) -> str:
    """People write a path as they would in the sandbox, or as Windows shows it."""
    if text.rstrip().endswith("\\") or text.strip() == "!":
        raise ValueError("write a pattern as in .gitignore, like `*.pt` or `build/`")
    text = re.sub(r"(?<=\w)\\(?=\w)", "/", text.strip())
    return re.sub(r"^(!?)(\./|/work/)", r"\1/", text)


def absolute(path: str | Path) -> Path:
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (it raises for `~nobody`)


Word = Annotated[T, BeforeValidator(_as_word)]
OneOrMore = Annotated[list[T], BeforeValidator(_as_list)]
Patterns = OneOrMore[Annotated[str, AfterValidator(_pattern)]]
UserPath = Annotated[Path, AfterValidator(absolute)]


def validate(
    model: type[Model], values: object, source_of: Callable[[str], str], depth: int = 2
) -> Model:
    """`source_of` says where the user wrote a key, which has up to `depth` parts."""
    try:
        return model.model_validate(values)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        key = ".".join(part for part in error["loc"][:depth] if isinstance(part, str))
        advice = error["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
        if error["type"] == "missing":
            raise BadInput(f"`{key}` is missing in {source_of(key)}.", "Add it.") from None
        cause = f"`{key}` in {source_of(key)} cannot be {one_line(repr(error['input']), 80)}."
        advice = f"{advice[0].upper()}{advice[1:]}."
        raise BadInput(cause if key else f"{source_of(key)} cannot be used.", advice) from None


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
    """Returns bytes. Units are powers of 1024 and a bare number is megabytes, as in Slurm."""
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
