"""Learns from its refusals what a server does not take, and leaves that out from then on."""

import math
import re
from dataclasses import dataclass, field

from ari_hpc.llm.reply import ECHOED_FIELDS, Json

_NO_SCHEMA = re.compile(r"response[_ ]format|json[_ ](schema|object|mode)|grammar|guided", re.I)
_TOO_LONG = re.compile(r"max_(completion_)?tokens|in the completion|output tokens")
_NO_SYSTEM_ROLE = re.compile(r"system.{0,40}not (supported|enabled|allowed)|support 'system'", re.I)


@dataclass(frozen=True)
class Question:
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
