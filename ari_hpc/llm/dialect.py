"""Learns from its refusals what a server does not take, and leaves that out from then on."""

import re
from dataclasses import dataclass, field

from ari_hpc.llm.reply import ECHOED_FIELDS, Json

_NO_SCHEMA = re.compile(r"response[_ ]format|json[_ ](schema|object|mode)|grammar|guided", re.I)
_NO_SYSTEM_ROLE = re.compile(r"system.{0,40}not (supported|enabled|allowed)|support 'system'", re.I)


@dataclass
class Dialect:
    parameters: Json
    formats: list[str] = field(default_factory=lambda: ["json_schema", "json_object"])
    system_role: bool = True
    echoes: bool = True

    def request(self, model: str, messages: list[Json], tools: list[Json], schema: Json) -> Json:
        request = {**self.parameters, "model": model, "messages": self._messages(messages)}
        if tools:
            request["tools"] = tools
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
            value = self.parameters.pop(named[0])
            if named[0] == "max_tokens" and "max_completion_tokens" in complaint:
                self.parameters["max_completion_tokens"] = value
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
        return [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest]
