"""A real MCP client, over stdio."""

import json
from contextlib import asynccontextmanager

import mcp


@asynccontextmanager
async def served(lab, *words, **variables):
    """Yields a function that calls a tool. It gives JSON parsed, and an error as `Error: …`."""
    command, *before = lab.program
    arguments = [*before, "skills", "serve", *map(str, words)]
    server = mcp.StdioServerParameters(
        command=command, args=arguments, env=lab.env | variables, cwd=lab.path
    )
    async with mcp.Client(server) as client:

        async def use(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            text = result.content[0].text
            if result.is_error:
                return f"Error: {text}"
            return json.loads(text) if text.startswith(("{", "[{", "[]")) else text

        yield use
