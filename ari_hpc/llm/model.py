"""A model in one role, whose tokens go into one ledger and whose answers may be cached."""

import asyncio
import hashlib
import json
import math
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    TypeAdapter,
    ValidationError,
    WrapValidator,
    create_model,
)

from ari_hpc.checkpoint import atomic
from ari_hpc.domain.report import Ledger
from ari_hpc.llm import tokens
from ari_hpc.llm.faults import AllowanceSpent, BadReply, ContextOverflow
from ari_hpc.llm.reply import Json, Reply, json_in
from ari_hpc.llm.server import Question, Server
from ari_hpc.settings.fields import OneOrMore
from ari_hpc.settings.schema import Role
from ari_hpc.text import one_line

T = TypeVar("T")

TRIES = 3
SHORTEST_REPLY = 200

Item = TypeVar("Item")

MAX_WORDS = 4

_REPLY = TypeAdapter(Reply)


@dataclass
class ResponseCache:
    folder: Path
    on_spent: Callable[[Ledger], None] = lambda _: None
    _asked: Counter[str] = field(default_factory=Counter)

    def place_for(self, *question: object) -> Path:
        """Asked again, as after an unusable answer, a question has a place of its own."""
        key = hashlib.sha256(json.dumps(question).encode()).hexdigest()[:32]
        self._asked[key] += 1
        return self.folder / f"{key}-{self._asked[key]}.json"

    def recall(self, place: Path) -> Reply | None:
        return _REPLY.validate_json(place.read_bytes()) if place.exists() else None

    async def keep(self, place: Path, role: str, reply: Reply) -> None:
        self.on_spent(Ledger({role: reply.tokens}))
        self.folder.mkdir(parents=True, exist_ok=True)
        await asyncio.to_thread(atomic.write_text, place, _REPLY.dump_json(reply).decode())


Form = TypeVar("Form", bound=BaseModel)
# Builds a request's messages, with at most so many characters of material that can be cut.
Prompt = Callable[[int], list[Json]]


@dataclass
class Model:
    server: Server
    role: Role
    ledger: Ledger
    context_tokens: int
    allowance: float = math.inf  # the most that the ledger may come to
    cache: ResponseCache | None = None
    _last: tuple[list[Json], int] = ([], 0)  # the last request's messages, and their tokens
    _under_way: int = 0
    _answered: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def room(self) -> int:
        """Characters of material that a prompt is first tried with."""
        return self.context_tokens * tokens.BYTES_PER_TOKEN // 2

    async def chat(
        self,
        messages: list[Json],
        tools: Sequence[Json] = (),
        schema: Json | None = None,
        purpose: str = "",
    ) -> Reply:
        """A request's purpose is the model's role, unless it is given."""
        name = self.server.settings.model_for(self.role) or ""
        place = self.cache.place_for(name, messages, tools, schema) if self.cache else None
        if not (reply := self.cache.recall(place) if self.cache and place else None):
            question = Question(purpose or self.role, name, messages, [*tools], schema or {}, None)
            reply = await self._ask(question)
            if self.cache and place:
                await self.cache.keep(place, self.role, reply)
        if tokens.was_cut(messages, reply.tokens.prompt):
            raise ContextOverflow(
                f"The model's server silently cut the prompt to {reply.tokens.prompt:,} tokens.",
                "Give it a longer context; for Ollama, set OLLAMA_CONTEXT_LENGTH.",
            )
        return reply

    async def _ask(self, question: Question) -> Reply:
        attached = [*question.tools, *filter(None, [question.schema])]
        async with self._paid_for():
            longest = self._longest_reply(question.messages, attached)
            reply = await self.server.complete(replace(question, longest_reply=longest))
            self._last = question.messages, reply.tokens.prompt
            self.ledger.spend(self.role, reply.tokens)
        return reply

    @asynccontextmanager
    async def _paid_for(self) -> AsyncIterator[None]:
        """Requests go side by side only while the allowance would pay for a full context each."""
        while (
            self._under_way
            and (self._under_way + 1) * self.context_tokens > self.allowance - self.ledger.total
        ):
            self._answered.clear()
            await self._answered.wait()
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1
            self._answered.set()

    def _longest_reply(self, messages: list[Json], attached: list[Json]) -> int | None:
        """That the allowance can pay for, or None if the context is the tighter limit."""
        if self.allowance == math.inf:
            return None
        earlier, counted = self._last
        if earlier and messages[: len(earlier)] == earlier:
            prompt = counted + tokens.at_most(messages[len(earlier) :])
        else:
            prompt = tokens.at_most([*messages, *attached])
        longest = int(self.allowance - self.ledger.total - prompt)
        if longest < SHORTEST_REPLY:
            raise AllowanceSpent(f"The {self.role}'s share of `budget.tokens` is spent.")
        is_tighter = tokens.estimate([*messages, *attached]) + longest < self.context_tokens
        return longest if is_tighter else None

    async def answer(self, prompt: Prompt, schema: Json | None = None, purpose: str = "") -> Reply:
        """One reply to a prompt that is shortened until it fits."""
        room = self.room
        messages = prompt(room)
        while True:
            try:
                return await self.chat(messages, schema=schema, purpose=purpose)
            except ContextOverflow:
                refused = messages
                while messages == refused and room:
                    room //= 2
                    messages = prompt(room)
                if messages == refused:
                    raise

    async def structured_output(self, form: type[Form], prompt: Prompt, purpose: str = "") -> Form:
        schema = _strict_schema(form)
        for _ in range(TRIES):
            try:
                reply = await self.answer(prompt, schema, purpose)
                return form.model_validate(json_in(reply.text))
            except ValidationError as invalid:
                error = invalid.errors()[0]
                problem = f"{'.'.join(map(str, error['loc']))} {error['msg']}".strip()
            except BadReply as bad:
                problem = bad.cause
        raise BadReply(f"The {self.role}'s answer was unusable {TRIES} times: {problem}.")


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Side by side. The first error ends the others, and is raised as it is."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


@lru_cache
def _strict_schema(form: type[BaseModel]) -> Json:
    """OpenAI's strict mode wants every field required, no defaults, and no other fields."""
    schema = form.model_json_schema()
    for part in (schema, *schema.get("$defs", {}).values()):
        part.update(required=list(part["properties"]), additionalProperties=False)
        for each in part["properties"].values():
            each.pop("default", None)
    return schema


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


async def structured_list(
    model: Model,
    name: str,
    item: type[Item],
    count: int,
    prompt: Prompt,
    key: str = "answers",
    purpose: str = "",
) -> list[Item | None]:
    """Too few or too many are no reason to ask again, so only the server is told the number."""
    form = _list_form(name, item, count, key)  # type: ignore[arg-type]
    answers: list[Item | None] = dict(await model.structured_output(form, prompt, purpose))[key]
    return answers[:count]


@lru_cache
def _list_form(name: str, item: type, count: int, key: str) -> type[BaseModel]:
    lenient: Any = Annotated[item, WrapValidator(_or_none)]
    wanted = Field(json_schema_extra={"minItems": count, "maxItems": count})
    fields: dict[str, Any] = {key: (Annotated[list[lenient], AfterValidator(_some_usable)], wanted)}
    return create_model(name, **fields)
