"""Fields of the forms that models fill in, and lists in which one bad item spoils no other."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError, WrapValidator, create_model

from ari_hpc.llm.model import Model, Prompt
from ari_hpc.settings.fields import OneOrMore
from ari_hpc.text import one_line

Item = TypeVar("Item")

MAX_WORDS = 4


def _tidy(texts: list[str]) -> list[str]:
    return [*dict.fromkeys(one_line(text, 200) for text in texts if text.strip())][:MAX_WORDS]


def _or_none(value: object, validate: Callable[[object], Any]) -> Any:
    try:
        return validate(value)
    except ValidationError:
        return None


def _some_usable(items: list[Any]) -> list[Any]:
    if all(item is None for item in items):
        raise ValueError("holds nothing usable")
    return items


# Whole numbers, because a grammar can hold a small model to a range of those.
Mark = Annotated[float, Field(ge=0, le=10, json_schema_extra={"type": "integer"})]
Words = Annotated[
    OneOrMore[str], AfterValidator(_tidy), Field(json_schema_extra={"maxItems": MAX_WORDS})
]


async def several(
    model: Model, name: str, item: type[Item], count: int, prompt: Prompt, key: str = "answers"
) -> list[Item | None]:
    """Too few or too many are no reason to ask again, so only the server is told the number."""
    form = _list_form(name, item, count, key)  # type: ignore[arg-type]
    answers: list[Item | None] = dict(await model.fill(form, prompt))[key]
    return answers[:count]


@lru_cache
def _list_form(name: str, item: type, count: int, key: str) -> type[BaseModel]:
    lenient: Any = Annotated[item, WrapValidator(_or_none)]
    wanted = Field(json_schema_extra={"minItems": count, "maxItems": count})
    fields: dict[str, Any] = {key: (Annotated[list[lenient], AfterValidator(_some_usable)], wanted)}
    return create_model(name, **fields)
