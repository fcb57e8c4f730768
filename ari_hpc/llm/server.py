"""Requests to an OpenAI-compatible server, retried through its outages."""

from contextlib import suppress
from pathlib import Path
from typing import Self

import openai
import stamina

from ari_hpc.llm.dialect import Dialect, Question
from ari_hpc.llm.endpoints import Endpoint, locate
from ari_hpc.llm.faults import (
    ContextOverflow,
    ModelError,
    ModelUnavailable,
    Outage,
    RequestRefused,
    classify,
)
from ari_hpc.llm.reply import Json, Reply, parse_reply
from ari_hpc.settings.schema import Llm
from ari_hpc.text import one_line

stamina.instrumentation.set_on_retry_hooks([])

_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window")


class Server:
    """One for a process: it holds the connections, and what was learnt of each model."""

    def __init__(self, settings: Llm, relay_file: Path | None = None) -> None:
        """With `llm.relay`, `relay_file` says where that is; without one it is bypassed."""
        self.settings = settings
        self._relay_file = relay_file if settings.relay else None
        self._dialects: dict[str, Dialect] = {}
        # A server within the cluster is not to be looked for behind the site's proxy.
        is_near = bool(settings.server or self._relay_file)
        self._client = openai.AsyncOpenAI(
            api_key="none",
            max_retries=0,
            timeout=openai.Timeout(settings.timeout, connect=10),
            http_client=openai.DefaultAsyncHttpxClient(trust_env=not is_near),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def complete(self, question: Question) -> Reply:
        try:
            return await self._negotiate(question)
        except Outage as outage:
            # Patience counts from here: the request itself may have taken longer than that.
            return await self._retry(question, first_outage=outage)

    async def _retry(self, question: Question, first_outage: Outage) -> Reply:
        retries = stamina.retry_context(
            on=self._backoff, attempts=None, timeout=self.settings.patience or 1e-9, wait_max=30
        )
        try:
            async for attempt in retries:
                with attempt:
                    if attempt.num == 1:
                        raise first_outage
                    reply = await self._negotiate(question)
        except Outage as outage:
            fix = outage.fix or (
                f"Check that a server runs at {self._client.base_url}. "
                "`ari-hpc doctor` also tries it from a compute node."
            )
            raise ModelUnavailable(outage.cause, fix) from None
        return reply

    async def context_tokens(self, model: str) -> int | None:
        """vLLM, llama.cpp and some hosts say it in their list of models."""
        self._aim()
        with suppress(openai.APIError, ValueError, LookupError, TypeError, AttributeError):
            listing = await self._client.get("/models", cast_to=object, options={"timeout": 10})
            models = listing["data"]  # type: ignore[index]
            for entry in models if len(models) == 1 else (m for m in models if m["id"] == model):
                sizes = [*map(entry.get, _CONTEXT_FIELDS), (entry.get("meta") or {}).get("n_ctx")]
                return next((int(size) for size in sizes if size), None)
        return None

    def _aim(self) -> Endpoint:
        """Before each request, for a relay or a served model may have been restarted."""
        endpoint = locate(self.settings, self._relay_file)
        self._client.base_url, self._client.api_key = endpoint.url, endpoint.key or "none"
        return endpoint

    def _backoff(self, error: BaseException) -> bool | float:
        if not isinstance(error, Outage):
            return False
        if error.retry_after:
            return error.retry_after <= self.settings.patience and error.retry_after
        return True

    async def _negotiate(self, question: Question) -> Reply:
        endpoint = self._aim()
        dialect = self._dialects.setdefault(question.model, self._plain_dialect())
        while True:
            request = dialect.request(question)
            try:
                return parse_reply(await self._post(request), request)
            except ModelError as error:
                error.redact(endpoint.key)  # some servers quote the key that they refuse
                if not isinstance(error, RequestRefused | ContextOverflow):
                    raise
                dialect.adapt(request, error.cause)
                if dialect.request(question) == request:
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

    def _plain_dialect(self) -> Dialect:
        temperature = self.settings.temperature
        named = {} if temperature is None else {"temperature": temperature}
        return Dialect({**self.settings.parameters, **named}, self.settings.max_tokens)
