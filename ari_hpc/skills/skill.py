"""An MCP server whose tools tell their caller what went wrong."""

import asyncio
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic_core import to_json

from ari_hpc.public import AriError


class Skill(MCPServer):
    def __init__(self, name: str) -> None:
        super().__init__(name, log_level="WARNING")

    def offer(self, function: Callable[..., Any]) -> None:
        """Its docstring is what a model reads. What is not text is answered as JSON."""

        @wraps(function)
        async def tool(**arguments: Any) -> str:
            try:
                if inspect.iscoroutinefunction(function):
                    result = await function(**arguments)
                else:
                    result = await asyncio.to_thread(function, **arguments)
            except AriError as error:  # of other errors, MCP passes no message on
                raise ToolError(str(error)) from None
            return result if isinstance(result, str) else to_json(result).decode()

        self.add_tool(tool, structured_output=False)
