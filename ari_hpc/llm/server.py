"""Requests to an OpenAI-compatible server, fitted to what it takes and retried through outages."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import openai
import stamina

from ari_hpc.llm.endpoints import PURPOSE_HEADER, Endpoint, locate
from ari_hpc.llm.faults import (
    ContextOverflow,
    ModelError,
    ModelUnavailable,
    Outage,
    RequestRefused,
    classify,
)
from ari_hpc.llm.reply import ECHOED_FIELDS, Json, Reply, parse_reply
from ari_hpc.logs import log
from ari_hpc.settings.schema import LlmSettings
from ari_hpc.text import one_line

_NO_SCHEMA = re.compile(r"response[_ ]format|json[_ ](schema|object|mode)|grammar|guided", re.I)
_TOO_LONG = re.compile(r"max_(completion_)?tokens|in the completion|output tokens")
_NO_SYSTEM_ROLE = re.compile(r"system.{0,40}not (supported|enabled|allowed)|support 'system'", re.I)

_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window")


@dataclass(frozen=True)
class Question:
    purpose: str  # such as `planner` or `draft/abstract`; it is sent as a header
    model: str
    messages: list[Json]
    tools: list[Json]
    schema: Json
    longest_reply: int | None


@dataclass
class Dialect:
    parameters: Json
    max_tokens: int | None
    max_tokens_name: str = "max_tokens"
    refused_max_tokens: float = math.inf
    formats: list[str] = field(default_factory=lambda: ["json_schema", "json_object"])
    system_role: bool = True
    echoes: bool = True

    def request(self, question: Question) -> Json:
        messages, schema = self._messages(question.messages), question.schema
        request = {**self.parameters, "model": question.model, "messages": messages}
        longest = min(filter(None, [self.max_tokens, question.longest_reply]), default=math.inf)
        if longest < self.refused_max_tokens:
            request[self.max_tokens_name] = longest
        if question.tools:
            request["tools"] = question.tools
        if schema and self.formats[:1] == ["json_schema"]:
            named = {"name": schema["title"], "schema": schema, "strict": True}
            request["response_format"] = {"type": "json_schema", "json_schema": named}
        elif schema and self.formats:
            request["response_format"] = {"type": "json_object"}
        return request

    def adapt(self, request: Json, complaint: str) -> None:
        """Changes what is sent, if the complaint names something that can be done without."""
        named = [
            name for name in self.parameters if re.search(rf"\b{re.escape(name)}\b", complaint)
        ]
        sent_format = request.get("response_format", {}).get("type")
        if named:
            del self.parameters[named[0]]
        elif self.max_tokens_name in request and _TOO_LONG.search(complaint):
            if "max_tokens" in request and "max_completion_tokens" in complaint:
                self.max_tokens_name = "max_completion_tokens"
            else:
                self.refused_max_tokens = request[self.max_tokens_name]
        elif sent_format in self.formats and _NO_SCHEMA.search(complaint):
            self.formats.remove(sent_format)
        elif _NO_SYSTEM_ROLE.search(complaint):
            self.system_role = False
        elif any(name in complaint for name in ECHOED_FIELDS):
            self.echoes = False

    def _messages(self, messages: list[Json]) -> list[Json]:
        if not self.echoes:
            messages = [
                {k: v for k, v in each.items() if k not in ECHOED_FIELDS} for each in messages
            ]
        if self.system_role or messages[0]["role"] != "system":
            return messages
        system, first, *rest = messages
        if isinstance(parts := first["content"], list):
            content = [{"type": "text", "text": system["content"]}, *parts]
            return [{**first, "content": content}, *rest]
        return [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest]


stamina.instrumentation.set_on_retry_hooks([])


class Server:
    """One for a process: it holds the connections, and what was learnt of each model."""

    def __init__(self, settings: LlmSettings, relay_file: Path | None = None) -> None:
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
            log.warning("A request (%s) will be tried again. %s", question.purpose, outage.cause)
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
                return parse_reply(await self._post(request, question.purpose), request)
            except ModelError as error:
                error.redact(endpoint.key)  # some servers quote the key that they refuse
                if not isinstance(error, RequestRefused | ContextOverflow):
                    raise
                dialect.adapt(request, error.cause)
                if dialect.request(question) == request:
                    raise

    async def _post(self, request: Json, purpose: str) -> object:
        try:
            # The typed `create` spends more CPU on a long history than all the rest of a node.
            return await self._client.post(
                "/chat/completions",
                body=request,
                cast_to=object,
                options={"headers": {PURPOSE_HEADER: purpose}},
            )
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
