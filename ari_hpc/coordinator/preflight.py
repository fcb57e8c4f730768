"""Tries the model, the sandbox and Slurm before anything is queued or spent."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import Backend, Provision
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.coordinator import jobs
from ari_hpc.errors import AriError, BadInput
from ari_hpc.llm import tokens
from ari_hpc.llm.faults import BadReply
from ari_hpc.llm.model import Model
from ari_hpc.llm.server import Server
from ari_hpc.sandbox.provide import provide
from ari_hpc.sandbox.software import view_for
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.schema import Llm, Role, Settings
from ari_hpc.settings.units import format_duration
from ari_scheduler.contract import Limits, Refused, SchedulerError
from ari_scheduler.slurm import SlurmScheduler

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
    settings: Settings
    experiment: Experiment
    backend: Backend
    workspace: Path
    data: Path | None
    hidden: list[Path]
    say: Callable[[str], None]

    def run(self) -> Provision:
        _require_model(self.settings.llm)
        if self.settings.measure.relative and not self.experiment.metric:
            raise BadInput("`measure.relative` needs a metric.", "Set `metric` and `goal`.")
        limits = self._try_slurm() if self.backend == "slurm" else Limits()
        try:
            return asyncio.run(self._provision(limits))
        except AriError as error:
            raise BadInput(error.cause, error.fix) from None

    async def _provision(self, limits: Limits) -> Provision:
        view = view_for(self.settings, None, self.data, self.hidden)
        context_tokens = await self._try_models()
        store = PathManager.images(self.workspace)
        sandbox = await provide(self.settings.sandbox, view, store, self.say)
        return Provision(
            runtime=sandbox.runtime.name,
            image=sandbox.image,
            image_digest=sandbox.digest,
            context_tokens=context_tokens,
            max_task_seconds=limits.max_seconds,
            max_array_size=limits.max_array_size,
        )

    async def _try_models(self) -> int:
        """Returns the shortest of their contexts."""
        llm = self.settings.llm
        impatient = llm.model_copy(update={"patience": min(llm.patience, PATIENCE_SECONDS)})
        roles = {llm.model_for(role) or "": role for role in reversed(ROLES)}
        contexts = []
        async with Server(impatient) as server:
            for name, role in roles.items():
                uses_tools = role == "agent" and self.settings.agent.mode == "react"
                with suppress(BadReply):
                    await Model(server, role, Ledger(), 0).chat(
                        _GREETING, [_IDLE_TOOL] * uses_tools
                    )
                contexts.append(llm.context_tokens or await server.context_tokens(name))
        context = min(size or DEFAULT_CONTEXT_TOKENS for size in contexts)
        if (size := tokens.estimate(self.experiment.text)) > context:
            raise BadInput(
                f"The goal is about {size:,} tokens long, and the model's context {context:,}.",
                "Shorten it, or set `llm.context_tokens` if the context is longer than that.",
            )
        return context

    def _try_slurm(self) -> Limits:
        slurm, scheduler = self.settings.slurm, SlurmScheduler(self.workspace)
        if not str(self.workspace).isprintable() or "\\" in str(self.workspace):
            raise BadInput("Slurm cannot write logs to such a path.", "Choose another --workspace.")
        try:
            limits = scheduler.limits(slurm.partition)
            if slurm.time and limits.max_seconds and slurm.time > limits.max_seconds:
                raise BadInput(
                    f"`slurm.time` is {format_duration(slurm.time)}, but the partition's MaxTime "
                    f"is {format_duration(limits.max_seconds)}.",
                    "Lower it, or leave it unset.",
                )
            scheduler.check(jobs.task_resources(self.settings, slurm.time or 60))
        except SchedulerError as error:
            fix = "Check the `slurm` settings" if isinstance(error, Refused) else "Try again later"
            raise BadInput(
                f"Slurm: {error}", f"{fix}, or use `ari-hpc run` without Slurm."
            ) from None
        return limits


def _require_model(llm: Llm) -> None:
    has_server = llm.base_url or os.environ.get("OPENAI_API_KEY")
    if not has_server or not all(map(llm.model_for, ROLES)):
        raise BadInput(
            "No model is set." if not llm.model else f"No server is set for the model {llm.model}.",
            "Export OPENAI_BASE_URL and ARI_MODEL (and OPENAI_API_KEY if the server wants one), or "
            "try a small open model: `ari-hpc model local -- ari-hpc run EXPERIMENT`.",
        )
