"""A model in one role, whose tokens go into one ledger."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.llm import tokens
from ari_hpc.llm.dialect import Question
from ari_hpc.llm.faults import AllowanceSpent, BadReply, ContextOverflow
from ari_hpc.llm.memo import Memo
from ari_hpc.llm.reply import Json, Reply, json_in
from ari_hpc.llm.server import Server
from ari_hpc.settings.schema import Role

T = TypeVar("T")
Form = TypeVar("Form", bound=BaseModel)
# Builds a request's messages, with at most so many characters of material that can be cut.
Prompt = Callable[[int], list[Json]]

TRIES = 3
SHORTEST_REPLY = 200


@dataclass
class Model:
    server: Server
    role: Role
    ledger: Ledger
    context_tokens: int
    allowance: float = math.inf  # the most that the ledger may come to
    memo: Memo | None = None
    _last: tuple[list[Json], int] = ([], 0)  # the last request's messages, and their tokens
    _under_way: int = 0
    _answered: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def room(self) -> int:
        """Characters of material that a prompt is first tried with."""
        return self.context_tokens * tokens.BYTES_PER_TOKEN // 2

    async def chat(
        self, messages: list[Json], tools: Sequence[Json] = (), schema: Json | None = None
    ) -> Reply:
        name = self.server.settings.model_for(self.role) or ""
        place = self.memo.place_for(name, messages, tools, schema) if self.memo else None
        if not (reply := self.memo.recall(place) if self.memo and place else None):
            reply = await self._ask(Question(name, messages, list(tools), schema or {}, None))
            if self.memo and place:
                await self.memo.keep(place, self.role, reply)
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

    async def answer(self, prompt: Prompt, schema: Json | None = None) -> Reply:
        """One reply to a prompt that is shortened until it fits."""
        room = self.room
        messages = prompt(room)
        while True:
            try:
                return await self.chat(messages, schema=schema)
            except ContextOverflow:
                refused = messages
                while messages == refused and room:
                    room //= 2
                    messages = prompt(room)
                if messages == refused:
                    raise

    async def fill(self, form: type[Form], prompt: Prompt) -> Form:
        schema = _strict_schema(form)
        for _ in range(TRIES):
            try:
                reply = await self.answer(prompt, schema)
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
