"""Checks that a model is set and answers, and opens one outside a run."""

import math
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from ari_hpc.domain.report import Ledger
from ari_hpc.errors import BadInput
from ari_hpc.llm.faults import BadReply
from ari_hpc.llm.model import Model
from ari_hpc.llm.server import Server
from ari_hpc.settings.policy import check_servers, policies_in_force
from ari_hpc.settings.schema import LlmSettings, Role, Settings

DEFAULT_CONTEXT_TOKENS = 64_000
PATIENCE_SECONDS = 2

_GREETING = [{"role": "user", "content": "Answer with the one word OK."}]
_NO_ARGUMENTS = {"type": "object", "properties": {}}
ROLES: tuple[Role, ...] = ("agent", "planner", "judge")
_IDLE_TOOL = {
    "type": "function",
    "function": {"name": "wait", "description": "Does nothing.", "parameters": _NO_ARGUMENTS},
}


def require_model(llm: LlmSettings) -> None:
    has_server = llm.server or llm.base_url or os.environ.get("OPENAI_API_KEY")
    if not has_server or not all(map(llm.model_for, ROLES)):
        raise BadInput(
            "No model is set." if not llm.model else f"No server is set for the model {llm.model}.",
            "Export OPENAI_BASE_URL and ARI_MODEL (and OPENAI_API_KEY if the server wants one), or "
            "try a small open model: `ari-hpc model local -- ari-hpc run EXPERIMENT`.",
        )


async def try_models(settings: Settings, ledger: Ledger) -> int:
    """Sends each model a greeting, and returns the shortest of their contexts."""
    llm = settings.llm
    impatient = llm.model_copy(update={"patience": min(llm.patience, PATIENCE_SECONDS)})
    later: list[Role] = ["writer", "vision"] if settings.stages.until != "search" else []
    roles = {llm.model_for(role) or "": role for role in reversed([*ROLES, *later])}
    contexts = []
    async with Server(impatient) as server:
        for name, role in roles.items():
            tools = [_IDLE_TOOL] if role == "agent" and settings.agent.mode == "react" else []
            with suppress(BadReply):
                await Model(server, role, ledger, 0).chat(_GREETING, tools, purpose="preflight")
            if role != "vision":  # it is shown little text
                contexts.append(await _context_tokens(server, name))
    return min(contexts)


@asynccontextmanager
async def open_model(settings: Settings, role: Role) -> AsyncIterator[Model]:
    require_model(settings.llm)
    check_servers(settings, policies_in_force())
    async with Server(settings.llm) as server:
        context = await _context_tokens(server, settings.llm.model_for(role) or "")
        yield Model(server, role, Ledger(), context, settings.budget.tokens or math.inf)


async def _context_tokens(server: Server, model: str) -> int:
    known = server.settings.context_tokens or await server.context_tokens(model)
    return known or DEFAULT_CONTEXT_TOKENS
