"""The tools of several MCP servers, under the names by which a model calls them."""

import asyncio
import os
import re
import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import mcp
from mcp.server.mcpserver import MCPServer
from mcp.types import TextContent, Tool

from ari_hpc.llm.faults import ModelUnavailable
from ari_hpc.llm.reply import Json
from ari_hpc.settings.schema import SkillSettings
from ari_hpc.text import encodable, one_line

START_SECONDS = 60
LONGEST_NAME = 64  # that OpenAI allows a function

Source = MCPServer | mcp.StdioServerParameters | str


def users_servers(
    settings: SkillSettings, folder: Path, run: str = "", node_id: str = ""
) -> dict[str, Source]:
    """They run outside the sandbox, so never in a folder that a model can write to."""
    passed = {name: os.environ[name] for name in settings.variables if name in os.environ}
    variables = {"ARI_CURRENT_NODE_ID": node_id, "ARI_RUN": run}

    def source(line: str) -> Source:
        if line in settings.addresses:
            return line
        command, *arguments = map(os.path.expanduser, shlex.split(line))
        return mcp.StdioServerParameters(
            command=command, args=arguments, env=passed | variables, cwd=folder
        )

    return {name: source(line) for name, line in settings.servers.items()}


@dataclass
class Toolbox:
    functions: list[Json] = field(default_factory=list)  # as a chat request lists them
    _routes: dict[str, tuple[mcp.Client, str, float | None]] = field(default_factory=dict)

    async def call(self, name: str, arguments: Json) -> tuple[str, bool]:
        """The answer, and whether it is a failure."""
        if name not in self._routes:
            return f"There is no such tool, only {', '.join(self._routes)}.", True
        client, own_name, seconds = self._routes[name]
        given = {key: value for key, value in arguments.items() if value is not None}
        try:
            result = await client.call_tool(own_name, given, read_timeout_seconds=seconds)
        except (mcp.MCPError, RuntimeError) as error:
            return str(error), True
        text = "\n".join(part.text for part in result.content if isinstance(part, TextContent))
        return encodable(text), bool(result.is_error)

    async def add(self, server: str, client: mcp.Client, seconds: float | None) -> None:
        cursor = None
        while True:
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                name = _callable_name(tool.name)
                if name in self._routes:
                    name = _callable_name(f"{server}_{name}")
                self._routes[name] = client, tool.name, seconds
                self.functions.append(_as_function(tool, name))
            if not (cursor := page.next_cursor):
                return


@asynccontextmanager
async def connected(servers: Mapping[str, Source], call_seconds: float) -> AsyncIterator[Toolbox]:
    """`call_seconds` is for servers in other processes; ours keep their own limits."""
    toolbox, starting = Toolbox(), None
    try:
        async with asyncio.timeout(START_SECONDS) as limit, AsyncExitStack() as connections:
            for starting, source in servers.items():
                client = await connections.enter_async_context(mcp.Client(source))
                await toolbox.add(
                    starting, client, None if isinstance(source, MCPServer) else call_seconds
                )
            starting = None
            limit.reschedule(None)
            yield toolbox
    except (Exception, BaseExceptionGroup) as raised:  # the clients' task groups wrap what passes
        error = _sole(raised)
        if starting is None or not isinstance(error, Exception):
            raise error from None
        reason = one_line(str(error), 200) or f"no answer in {START_SECONDS} s"
        # As when the model is away, the run pauses, and no node is to blame.
        fix = "Check its entry in `skills.servers`."
        raise ModelUnavailable(
            f"The MCP server `{starting}` did not start: {reason}", fix
        ) from None


def _callable_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[-LONGEST_NAME:]


def _as_function(tool: Tool, name: str) -> Json:
    """Without the titles, which only repeat the names and would be paid for in every request."""
    properties = {
        key: {k: v for k, v in field.items() if k != "title"} if isinstance(field, dict) else field
        for key, field in tool.input_schema.get("properties", {}).items()
    }
    schema = {key: value for key, value in tool.input_schema.items() if key != "title"}
    parameters = {**schema, "properties": properties}
    function = {"name": name, "description": tool.description or "", "parameters": parameters}
    return {"type": "function", "function": function}


def _sole(error: BaseException) -> BaseException:
    return _sole(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
