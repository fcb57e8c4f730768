"""Tries the policy, Slurm, the model and the sandbox before anything is queued or spent."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import Fit, Provision, RunRecord, RunRequest
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.coordinator import admission, budgets, quota
from ari_hpc.coordinator.state import RunState
from ari_hpc.errors import AriError, BadInput
from ari_hpc.llm import tokens
from ari_hpc.llm.faults import BadReply
from ari_hpc.llm.model import Model
from ari_hpc.llm.server import Server
from ari_hpc.memory.stores import IndexUnavailable, check_backend
from ari_hpc.sandbox.modules import load_modules
from ari_hpc.sandbox.provide import provide
from ari_hpc.sandbox.software import view_for
from ari_hpc.science.axes import check_weights
from ari_hpc.settings.documents import read_text
from ari_hpc.settings.schema import Llm, Role, Settings

DEFAULT_CONTEXT_TOKENS = 64_000
PATIENCE_SECONDS = 2
ROLES: tuple[Role, ...] = ("agent", "planner", "judge")

_GREETING = [{"role": "user", "content": "Answer with the one word OK."}]
_NO_ARGUMENTS = {"type": "object", "properties": {}}
_IDLE_TOOL = {
    "type": "function",
    "function": {"name": "wait", "description": "Does nothing.", "parameters": _NO_ARGUMENTS},
}


@dataclass(frozen=True)
class Preflight:
    say: Callable[[str], None]
    tokens: Ledger = field(default_factory=Ledger)

    def check(self, request: RunRequest, known_fit: Fit | None = None) -> RunRecord:
        """The cheap checks first. `known_fit` stands in for a Slurm that does not answer."""
        policies, backend, head = request.policies, request.backend, request.head
        require_model(request.settings.llm)
        check_weights(request.settings.evaluator.weights, request.venue)
        check_backend(request.settings.memory)
        if request.settings.measure.relative and not request.experiment.metric:
            raise BadInput("`measure.relative` needs a metric.", "Set `metric` and `goal`.")
        if backend == "slurm" and (
            not str(request.workspace).isprintable() or "\\" in str(request.workspace)
        ):
            raise BadInput("Slurm cannot write logs to such a path.", "Choose another --workspace.")
        settings = admission.permit(request.settings, policies, backend, head)
        try:
            fit = admission.fit_to_cluster(settings, policies, backend, head)
        except admission.SlurmIsSilent:
            if known_fit is None:
                raise
            fit = known_fit
        quota.narrow(settings, policies, fit)
        try:
            provision = asyncio.run(self._provision(request, settings))
        except AriError as error:
            raise BadInput(error.cause, error.fix) from None
        provision.fit = fit
        record = RunRecord(**dict(request) | {"provision": provision})
        record, notes = quota.within_quota(record, settings)
        _refuse_useless_budgets(record)
        for note in notes:
            self.say(note)
        return record

    async def _provision(self, request: RunRequest, settings: Settings) -> Provision:
        modules = load_modules(settings.sandbox.modules)
        view = view_for(settings, None, modules, request.data, request.hidden, request.data_links)
        context = await self.try_models(settings)
        if (size := tokens.estimate(request.experiment.text)) > context:
            raise BadInput(
                f"The goal is about {size:,} tokens long, and the model's context {context:,}.",
                "Shorten it, or set `llm.context_tokens` if the context is longer than that.",
            )
        await self._try_tools(request, settings)
        if settings.stages.until != "search":
            await self._try_typesetting(request, settings)
        sandbox = await provide(
            settings.sandbox, view, PathManager.images(request.workspace), self.say
        )
        return Provision(
            runtime=sandbox.runtime.name,
            image=sandbox.image,
            image_digest=sandbox.digest,
            modules=modules,
            context_tokens=context,
        )

    async def _try_tools(self, request: RunRequest, settings: Settings) -> None:
        if settings.skills.servers:
            from ari_hpc.llm.toolbox import connected, users_servers

            folder = request.workspace if request.workspace.is_dir() else Path()
            async with connected(users_servers(settings.skills, folder), 0):
                pass
        if settings.memory.backend == "letta":
            from ari_hpc.memory.letta import try_letta

            try:
                await try_letta(settings.memory)
            except IndexUnavailable as outage:
                self.say(f"{outage}\nUntil it works, nodes search their memory by keywords.")

    async def _try_typesetting(self, request: RunRequest, settings: Settings) -> None:
        from ari_hpc.paper.fonts import fonts_for

        for module in ("typst", "matplotlib"):
            if not find_spec(module):
                raise BadInput(
                    f"The paper needs {module}.", "Install it, or pass `--until search`."
                )
        if settings.paper.license:
            read_text(settings.paper.license)
        await fonts_for(
            request.experiment.text + "あ" * (settings.paper.language == "japanese"), self.say
        )

    async def try_models(self, settings: Settings) -> int:
        """Returns the shortest of their contexts."""
        llm = settings.llm
        impatient = llm.model_copy(update={"patience": min(llm.patience, PATIENCE_SECONDS)})
        later: list[Role] = ["writer", "vision"] if settings.stages.until != "search" else []
        roles = {llm.model_for(role) or "": role for role in reversed([*ROLES, *later])}
        contexts = []
        async with Server(impatient) as server:
            for name, role in roles.items():
                uses_tools = role == "agent" and settings.agent.mode == "react"
                with suppress(BadReply):
                    await Model(server, role, self.tokens, 0).chat(
                        _GREETING, [_IDLE_TOOL] * uses_tools
                    )
                if role != "vision":  # it is shown little text
                    contexts.append(llm.context_tokens or await server.context_tokens(name))
        return min(size or DEFAULT_CONTEXT_TOKENS for size in contexts)


def require_model(llm: Llm) -> None:
    has_server = llm.server or llm.base_url or os.environ.get("OPENAI_API_KEY")
    if not has_server or not all(map(llm.model_for, ROLES)):
        raise BadInput(
            "No model is set." if not llm.model else f"No server is set for the model {llm.model}.",
            "Export OPENAI_BASE_URL and ARI_MODEL (and OPENAI_API_KEY if the server wants one), or "
            "try a small open model: `ari-hpc model local -- ari-hpc run EXPERIMENT`.",
        )


def _refuse_useless_budgets(record: RunRecord) -> None:
    state = RunState.blank(record)
    state.head_cpus = int(record.head == "job")
    if isinstance(spent := budgets.node_grant(state, record), str):
        raise BadInput(
            f"{spent} before a single node has run.",
            f"One needs {budgets.smallest_token_grant(record):,} tokens and "
            f"{budgets.SMALLEST_NODE_BYTES // 1000} kB to be set aside.",
        )
    if budgets.affordable_seconds(state, record, 1) < quota.SHORTEST_JOB_SECONDS:
        raise BadInput(
            "The budget of core-hours or GPU-hours does not pay for one task of a minute.",
            "Raise `budget.core_hours` or `budget.gpu_hours`, or ask for smaller tasks.",
        )
