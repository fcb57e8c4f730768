"""The ReAct loop: the model reasons, calls tools over MCP, and reads what came of it."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

import mcp
from mcp.server.mcpserver import MCPServer
from mcp.types import TextContent, Tool

from ari_hpc.checkpoint.trace import Trace
from ari_hpc.harness.workbench import Workbench
from ari_hpc.llm.faults import AllowanceSpent, BadReply, ContextOverflow
from ari_hpc.llm.model import Model
from ari_hpc.llm.reply import Json, Reply, ToolCall
from ari_hpc.worker.history import History

MAX_IDLE_REPLIES = 3

_USE_A_TOOL = "Nothing was run. Go on by calling a tool, or call `finish` if you are done."
_CUT_OFF = "Not run: the call was cut off at the token limit. Send it in smaller pieces."
_NOT_JSON = "Not run: the arguments are not a JSON object."
_NOT_FINISHED = "Not finished, since a call before this one failed."


@dataclass
class ReactLoop:
    model: Model
    bench: Workbench
    history: History
    trace: Trace
    _tools: list[Json] = field(default_factory=list)
    _clients: dict[str, mcp.Client] = field(default_factory=dict)  # by the name of a tool

    async def run(self, skills: Sequence[MCPServer], steps: int) -> str:
        """Returns the model's summary, or why there is none."""
        try:
            async with AsyncExitStack() as connections:
                for skill in skills:
                    client = await connections.enter_async_context(mcp.Client(skill))
                    for tool in (await client.list_tools()).tools:
                        self._tools.append(_as_function(tool))
                        self._clients[tool.name] = client
                return await self._loop(steps)
        except BaseExceptionGroup as group:  # the clients' task groups wrap whatever passes
            raise _sole(group) from None

    async def _loop(self, steps: int) -> str:
        idle_replies = 0
        for _ in range(steps):
            reply = await self._next_reply()
            calls = [call.as_sent()["function"] for call in reply.calls]
            self.trace.add("reply", reply.text, calls=calls, tokens=reply.tokens.model_dump())
            results = await self._run_calls(reply)
            if self.bench.summary is not None:
                return self.bench.summary
            idle_replies = 0 if results else idle_replies + 1
            if idle_replies == MAX_IDLE_REPLIES:
                return "The model stopped calling tools."
            nudge = [{"role": "user", "content": _USE_A_TOOL}]
            self.history.add([reply.as_message(), *(results or nudge)])
        return f"The loop reached its limit of {steps} steps."

    async def _next_reply(self) -> Reply:
        while True:
            try:
                return await self.model.chat(self.history.messages(), self._tools)
            except BadReply:
                return Reply(text="(an unreadable tool call)")
            except ContextOverflow as overflow:
                if isinstance(overflow, AllowanceSpent) or not self.history.shrink():
                    raise

    async def _run_calls(self, reply: Reply) -> list[Json]:
        results, any_failed = [], False
        for call in reply.calls:
            if call.arguments is None:
                text, failed = _CUT_OFF if reply.cut_off else _NOT_JSON, True
            elif call.name == "finish" and any_failed:
                text, failed = _NOT_FINISHED, True
            else:
                text, failed = await self._call(call)
            self.bench.raise_if_broken()
            any_failed |= failed
            self.trace.add("result", text, tool=call.name)
            results.append({"role": "tool", "tool_call_id": call.id, "content": text})
        return results

    async def _call(self, call: ToolCall) -> tuple[str, bool]:
        if call.name not in self._clients:
            return f"There is no such tool, only {', '.join(self._clients)}.", True
        given = {name: value for name, value in (call.arguments or {}).items() if value is not None}
        try:
            result = await self._clients[call.name].call_tool(call.name, given)
        except mcp.MCPError as error:
            return str(error), True
        text = "\n".join(part.text for part in result.content if isinstance(part, TextContent))
        return text, bool(result.is_error)


def _as_function(tool: Tool) -> Json:
    """Without the titles, which only repeat the names and would be paid for in every request."""
    properties = {
        name: {key: value for key, value in field.items() if key != "title"}
        for name, field in tool.input_schema.get("properties", {}).items()
    }
    schema = {key: value for key, value in tool.input_schema.items() if key != "title"}
    parameters = {**schema, "properties": properties}
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def _sole(error: BaseException) -> BaseException:
    return _sole(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
