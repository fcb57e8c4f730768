"""Requests to an OpenAI-compatible server, retried through its outages."""

import os
from contextlib import suppress
from typing import Self

import openai
import stamina

from ari_hpc.llm.dialect import Dialect
from ari_hpc.llm.faults import ModelError, ModelUnavailable, Outage, RequestRefused, classify
from ari_hpc.llm.reply import Json, Reply, parse_reply
from ari_hpc.settings.schema import Llm
from ari_hpc.text import one_line

stamina.instrumentation.set_on_retry_hooks([])

_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window")


class Server:
    """One for a process: it holds the connections, and what was learnt of each model."""

    def __init__(self, settings: Llm) -> None:
        self.settings = settings
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        self._dialects: dict[str, Dialect] = {}
        self._client = openai.AsyncOpenAI(
            base_url=settings.base_url,
            api_key=self._key or "none",
            max_retries=0,
            timeout=openai.Timeout(settings.timeout, connect=10),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def complete(
        self, model: str, messages: list[Json], tools: list[Json], schema: Json
    ) -> Reply:
        retries = stamina.retry_context(
            on=self._backoff, attempts=None, timeout=self.settings.patience or 1e-9, wait_max=30
        )
        try:
            async for attempt in retries:
                with attempt:
                    reply = await self._negotiate(model, messages, tools, schema)
        except Outage as outage:
            fix = f"Check that a server runs at {self._client.base_url}."
            raise ModelUnavailable(outage.cause, fix) from None
        return reply

    async def context_tokens(self, model: str) -> int | None:
        """vLLM, llama.cpp and some hosts say it in their list of models."""
        with suppress(openai.APIError, ValueError, LookupError, TypeError, AttributeError):
            listing = await self._client.get("/models", cast_to=object, options={"timeout": 10})
            models = listing["data"]  # type: ignore[index]
            for entry in models if len(models) == 1 else (m for m in models if m["id"] == model):
                sizes = [*map(entry.get, _CONTEXT_FIELDS), (entry.get("meta") or {}).get("n_ctx")]
                return next((int(size) for size in sizes if size), None)
        return None

    def _backoff(self, error: BaseException) -> bool | float:
        if not isinstance(error, Outage):
            return False
        if error.retry_after:
            return error.retry_after <= self.settings.patience and error.retry_after
        return True

    async def _negotiate(
        self, model: str, messages: list[Json], tools: list[Json], schema: Json
    ) -> Reply:
        dialect = self._dialects.setdefault(model, Dialect(self._configured_parameters()))
        while True:
            request = dialect.request(model, messages, tools, schema)
            try:
                return parse_reply(await self._post(request), request)
            except ModelError as error:
                error.redact(self._key)  # some servers quote the key that they refuse
                if not isinstance(error, RequestRefused):
                    raise
                dialect.adapt(request, error.cause)
                if dialect.request(model, messages, tools, schema) == request:
                    raise

    async def _post(self, request: Json) -> object:
        try:
            # The typed `create` spends more CPU on a long history than all the rest of a node.
            return await self._client.post("/chat/completions", body=request, cast_to=object)
        except openai.APIStatusError as error:
            wait = error.response.headers.get("retry-after", "")
            retry_after = float(wait) if wait.replace(".", "", 1).isdigit() else None
            complaint = one_line(str(error.body or error.message), 1000)
            raise classify(error.status_code, complaint, retry_after) from None
        except openai.APIError as error:
            reason = str(error.__cause__ or "") or error.message
            raise Outage(f"The model's server cannot be reached: {reason}") from None
        except ValueError:
            raise Outage("The model's server sent a reply that is not JSON.") from None

    def _configured_parameters(self) -> Json:
        named = {"temperature": self.settings.temperature, "max_tokens": self.settings.max_tokens}
        given = {name: value for name, value in named.items() if value is not None}
        return {**self.settings.parameters, **given}
