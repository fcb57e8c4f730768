"""Tries the policy, Slurm, the model and the sandbox before anything is queued or spent."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from ari_hpc.agents.axes import check_weights
from ari_hpc.checkpoint.record import ClusterLimits, ResolvedEnvironment, RunRecord, RunRequest
from ari_hpc.checkpoint.state import RunState
from ari_hpc.cluster import admission, quota
from ari_hpc.coordinator import budgets
from ari_hpc.domain.report import Ledger
from ari_hpc.errors import AriError, BadInput
from ari_hpc.llm import tokens
from ari_hpc.llm.access import require_model, try_models
from ari_hpc.memory.stores import IndexUnavailable, check_backend
from ari_hpc.sandbox.provide import SandboxPlan
from ari_hpc.settings.documents import read_text
from ari_hpc.settings.schema import Settings


@dataclass(frozen=True)
class Preflight:
    say: Callable[[str], None]
    tokens: Ledger = field(default_factory=Ledger)

    def check(self, request: RunRequest, known_limits: ClusterLimits | None = None) -> RunRecord:
        """The cheap checks come first. `known_limits` stands in for a silent Slurm."""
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
            limits = admission.cluster_limits(settings, policies, backend, head)
        except admission.SlurmUnreachable:
            if known_limits is None:
                raise
            limits = known_limits
        quota.narrow(settings, policies, limits)  # its refusals come before the slow checks
        try:
            provision = asyncio.run(self._try_environment(request, settings))
        except AriError as error:
            raise BadInput(error.cause, error.fix) from None
        provision.fit = limits
        record = RunRecord(**dict(request) | {"provision": provision})
        record, notes = quota.within_quota(record, settings)
        _refuse_useless_budgets(record)
        for note in notes:
            self.say(note)
        return record

    async def _try_environment(
        self, request: RunRequest, settings: Settings
    ) -> ResolvedEnvironment:
        plan = SandboxPlan(settings, request.data, request.hidden, request.data_links)
        context = await try_models(settings, self.tokens)
        if (size := tokens.estimate(request.experiment.text)) > context:
            raise BadInput(
                f"The goal is about {size:,} tokens long, and the model's context {context:,}.",
                "Shorten it, or set `llm.context_tokens` if the context is longer than that.",
            )
        await self._try_tools(request, settings)
        if settings.stages.until != "search":
            await self._try_typesetting(request, settings)
        await plan.resolve(request.workspace, self.say)
        plan.provision.context_tokens = context
        return plan.provision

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
        japanese = "あ" if settings.paper.language == "japanese" else ""
        await fonts_for(request.experiment.text + japanese, self.say)


def _refuse_useless_budgets(record: RunRecord) -> None:
    state = RunState.blank(record)
    state.head_cpus = 1 if record.head == "job" else 0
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
