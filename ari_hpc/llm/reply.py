"""Reads a chat completion, in all the shapes that servers give it."""

import json
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import json_repair

from ari_hpc.domain.report import Tokens
from ari_hpc.llm import tokens
from ari_hpc.llm.faults import Outage, classify
from ari_hpc.text import encodable, one_line

Json = dict[str, Any]

# Some servers insist on being shown these again.
ECHOED_FIELDS = ("reasoning_content", "reasoning_details")
_ECHOED_CALL_FIELDS = ("extra_content",)
_TAGGED_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Json | None  # None if they were cut off or are not JSON
    echoed: Json = field(default_factory=dict)

    def as_sent(self) -> Json:
        function = {"name": self.name, "arguments": json.dumps(self.arguments or {})}
        return {"id": self.id, "type": "function", "function": function, **self.echoed}


@dataclass(frozen=True)
class Reply:
    text: str
    calls: list[ToolCall] = field(default_factory=list)
    cut_off: bool = False
    tokens: Tokens = field(default_factory=Tokens)
    echoed: Json = field(default_factory=dict)

    def as_message(self) -> Json:
        """For the history: always valid, whatever the model sent."""
        if not self.calls:
            return {"role": "assistant", "content": self.text or "(no answer)"}
        calls = [call.as_sent() for call in self.calls]
        return {"role": "assistant", "content": self.text, "tool_calls": calls, **self.echoed}


def parse_reply(body: object, request: Json) -> Reply:
    if isinstance(body, dict) and (body.get("choices") or body.get("error")):
        with suppress(AttributeError, KeyError, TypeError, ValueError):  # it has another shape
            return _reply(body, request)
    raise Outage(f"The model's server sent no completion: {one_line(str(body), 200)}")


def _reply(body: Json, request: Json) -> Reply:
    choice = (body.get("choices") or [{}])[0]
    if error := body.get("error") or choice.get("error"):
        code = str(error.get("code")) if isinstance(error, dict) else ""
        raise classify(int(code) if code.isdigit() else 500, one_line(str(error), 500))
    message = choice.get("message") or {}
    text = _without_thoughts(_plain(message.get("content") or message.get("refusal")))
    cut_off = choice.get("finish_reason") in ("length", "max_tokens")
    raw_calls = message.get("tool_calls") or [*filter(None, [message.get("function_call")])]
    if not raw_calls and not cut_off and (raw_calls := _calls_in_text(text, request)):
        text = ""
    if not text and "response_format" in request:
        text = _plain(message.get("reasoning_content") or message.get("reasoning"))
    return Reply(
        text=text,
        calls=_calls(raw_calls, cut_off),
        cut_off=cut_off,
        tokens=_tokens(body.get("usage") or {}, request, message),
        echoed=_pick(message, ECHOED_FIELDS),
    )


def _pick(fields: Json, names: tuple[str, ...]) -> Json:
    return {name: fields[name] for name in names if fields.get(name)}


def _plain(content: object) -> str:
    if isinstance(content, list):
        parts = (part for part in content if isinstance(part, dict) and part.get("type") == "text")
        content = "".join(part.get("text") or "" for part in parts)
    elif isinstance(content, dict):
        content = json.dumps(content)
    return encodable(str(content or ""))


def _without_thoughts(text: str) -> str:
    """The opening tag may have been part of the prompt; the closing one may have been cut off."""
    thoughts, closing, answer = text.partition("</think>")
    if closing and (thoughts.lstrip().startswith("<think>") or "<think>" not in thoughts):
        return answer.strip()
    return "" if text.lstrip().startswith("<think>") else text.strip()


def _calls(raw_calls: list[Json], cut_off: bool) -> list[ToolCall]:
    calls: dict[str, ToolCall] = {}
    for raw in raw_calls:
        function = raw.get("function") or raw
        given = function.get("arguments", function.get("parameters"))
        # A server may have closed the braces of what the token limit cut short.
        arguments = None if cut_off and raw is raw_calls[-1] else _arguments(given)
        call_id = str(raw.get("id") or "")
        if not call_id or call_id in calls:
            call_id = secrets.token_hex(5)[:9]  # the one length that Mistral accepts
        name = re.sub(r"^functions\.|[^\w-].*", "", str(function.get("name"))) or "unnamed"
        calls[call_id] = ToolCall(call_id, name, arguments, _pick(raw, _ECHOED_CALL_FIELDS))
    return list(calls.values())


def _arguments(given: object) -> Json | None:
    """Never repaired: half a command must not run. Some servers encode them twice."""
    try:
        for _ in range(2):
            if isinstance(given, str):
                given = json.loads(given.strip() or "{}", strict=False)
    except (ValueError, RecursionError):
        return None
    if given is None:
        return {}
    return given if isinstance(given, dict) else None


def _calls_in_text(text: str, request: Json) -> list[Json]:
    """Calls that a server without a parser for this model has left in the text."""
    names = {tool["function"]["name"] for tool in request.get("tools", ())}
    if not names:
        return []
    bare = text.removeprefix("```json").removeprefix("[TOOL_CALLS]").strip("`\n ")
    calls: list[Any] = []
    for source in _TAGGED_CALL.findall(text) or [bare]:
        try:
            found = json.loads(source, strict=False)
        except (ValueError, RecursionError):
            return []
        calls += found if isinstance(found, list) else [found]
    known = all(isinstance(call, dict) and str(call.get("name")) in names for call in calls)
    return calls if known else []


def _tokens(usage: Json, request: Json, message: Json) -> Tokens:
    return Tokens(
        calls=1,
        prompt=usage.get("prompt_tokens") or usage.get("input_tokens") or tokens.estimate(request),
        cached=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
        completion=usage.get("completion_tokens")
        or usage.get("output_tokens")
        or tokens.estimate(message),
    )


def json_in(text: str) -> object:
    """The JSON in a text that may wrap it in a fence or in prose."""
    try:
        found = json_repair.loads(text[max(text.find("{"), 0) :])
    except (ValueError, RecursionError, AssertionError):  # as on brackets without end
        return None
    return found[0] if isinstance(found, list) and found else found
