"""Field types that forgive how people type them, and the message for a value that is wrong."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from ari_hpc.errors import BadInput
from ari_hpc.text import one_line

T = TypeVar("T")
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
