"""The ReAct loop: the model reasons, calls tools over MCP, and reads what came of it."""

import mcp
from mcp.types import TextContent, Tool

from ari_hpc.checkpoint.trace import Trace
from ari_hpc.harness.workbench import Workbench
from ari_hpc.llm.faults import BadReply, ContextOverflow
from ari_hpc.llm.model import Model
from ari_hpc.llm.reply import Json, Reply, ToolCall
from ari_hpc.skills import coding
from ari_hpc.worker.history import History

MAX_IDLE_REPLIES = 3

_USE_A_TOOL = "Nothing was run. Go on by calling a tool, or call `finish` if you are done."
_CUT_OFF = "Not run: the call was cut off at the token limit. Send it in smaller pieces."
_NOT_JSON = "Not run: the arguments are not a JSON object."
_NOT_FINISHED = "Not finished, since a call before this one failed."


async def react(
    model: Model, bench: Workbench, opening: list[Json], steps: int, trace: Trace
) -> str:
    """Returns the model's summary, or why there is none."""
    history = History(opening, model.context_tokens)
    try:
        async with mcp.Client(coding.server(bench)) as skill:
            return await _loop(model, skill, bench, history, steps, trace)
    except BaseExceptionGroup as group:  # the client's task groups wrap whatever passes through
        raise _sole(group) from None


async def _loop(
    model: Model, skill: mcp.Client, bench: Workbench, history: History, steps: int, trace: Trace
) -> str:
    tools = [_as_function(tool) for tool in (await skill.list_tools()).tools]
    idle_replies = 0
    for _ in range(steps):
        reply = await _next_reply(model, history, tools)
        trace.add("reply", reply.text, calls=[call.as_sent()["function"] for call in reply.calls])
        results = await _run_calls(skill, bench, reply, trace)
        if bench.summary is not None:
            return bench.summary
        idle_replies = 0 if results else idle_replies + 1
        if idle_replies == MAX_IDLE_REPLIES:
            return "The model stopped calling tools."
        history.add([reply.as_message(), *(results or [{"role": "user", "content": _USE_A_TOOL}])])
    return f"The loop reached its limit of {steps} steps."


async def _next_reply(model: Model, history: History, tools: list[Json]) -> Reply:
    while True:
        try:
            return await model.chat(history.messages(), tools)
        except BadReply:
            return Reply(text="(an unreadable tool call)")
        except ContextOverflow:
            if not history.shrink():
                raise


async def _run_calls(skill: mcp.Client, bench: Workbench, reply: Reply, trace: Trace) -> list[Json]:
    results, any_failed = [], False
    for call in reply.calls:
        if call.arguments is None:
            text, failed = _CUT_OFF if reply.cut_off else _NOT_JSON, True
        elif call.name == "finish" and any_failed:
            text, failed = _NOT_FINISHED, True
        else:
            text, failed = await _call(skill, call)
        bench.raise_if_broken()
        any_failed |= failed
        trace.add("result", text, tool=call.name)
        results.append({"role": "tool", "tool_call_id": call.id, "content": text})
    return results


async def _call(skill: mcp.Client, call: ToolCall) -> tuple[str, bool]:
    given = {name: value for name, value in (call.arguments or {}).items() if value is not None}
    try:
        result = await skill.call_tool(call.name, given)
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
