"""What skills and users' code may import."""

from collections.abc import Awaitable

from mcp.server.mcpserver.exceptions import ToolError

from ari_hpc.harness.sub_jobs import SubJobs
from ari_hpc.harness.workbench import ToolFailure, Workbench

__all__ = ["SubJobs", "Workbench", "told"]


async def told(action: Awaitable[str]) -> str:
    """Of a tool's errors, MCP lets the model read only a ToolError."""
    try:
        return await action
    except ToolFailure as failure:
        raise ToolError(str(failure)) from None
