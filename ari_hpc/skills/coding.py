"""The `coding` skill: a node's tools. The docstrings are what the model reads."""

from mcp.server.mcpserver import MCPServer

from ari_hpc.public import Workbench, told


def server(bench: Workbench) -> MCPServer:
    skill = MCPServer("coding", log_level="WARNING")
    tool = skill.tool(structured_output=False)

    @tool
    async def bash(command: str, timeout_seconds: float = 0) -> str:
        """Run a command in a new shell in /work. Background processes may be ended afterwards."""
        return await told(bench.bash(command, timeout_seconds))

    @tool
    async def read_file(path: str, first_line: int = 1) -> str:
        """Read a text file."""
        return await told(bench.read_file(path, first_line))

    @tool
    async def write_file(path: str, content: str) -> str:
        """Create or replace a file."""
        return await told(bench.write_file(path, content))

    @tool
    async def edit_file(path: str, old: str, new: str) -> str:
        """Replace the text `old`, which must be in the file exactly once, with `new`."""
        return await told(bench.edit_file(path, old, new))

    @tool
    async def measure() -> str:
        """Measure the files as they are now, in the way that they will be measured at the end."""
        return await told(bench.measure())

    @tool
    async def finish(summary: str) -> str:
        """End your work. Say in a few sentences what you changed and what you learnt."""
        return bench.finish(summary)

    return skill
