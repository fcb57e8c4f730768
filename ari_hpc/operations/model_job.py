"""Queues and ends the Slurm job that serves an open model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ari_hpc.coordinator import admission
from ari_hpc.coordinator.dispatch import jobs
from ari_hpc.errors import BadInput
from ari_hpc.llm.embedded.launch import embedded_weights
from ari_hpc.llm.endpoints import served_file
from ari_hpc.settings.policy import Policy
from ari_hpc.settings.schema import Settings
from ari_scheduler import contract
from ari_scheduler.contract import Job, Request, SchedulerError
from ari_scheduler.slurm import SlurmScheduler

SECONDS_IF_UNLIMITED = 86400


def engine_arguments(
    engine: str | None, weights: str | None, options: list[str], say: Callable[[str], None]
) -> list[str]:
    """Weights are fetched here, where there is a network."""
    is_file = weights is not None and weights.endswith(".gguf")
    engine = engine or ("embedded" if weights is None else "llama.cpp" if is_file else "vllm")
    if weights and (is_file or Path(weights).exists()):
        weights = str(Path(weights).resolve(strict=True))
    if engine == "embedded":
        return [engine, str(embedded_weights(Path(weights) if weights else None, say))]
    if weights is None:
        raise BadInput(f"{engine} needs a model.", "Name one with --weights.")
    return [engine, weights, *options]


def _job(name: str) -> Job:
    return Job(jobs.MODEL_PREFIX + name)


def submit_server(settings: Settings, policies: Sequence[Policy], arguments: list[str]) -> Job:
    name = settings.llm.server or ""
    scheduler = SlurmScheduler(served_file(name).parent)
    try:
        if any(task.phase != "ended" for task in contract.tasks_of(scheduler, [_job(name)])):
            raise BadInput(
                f"`{name}` is served already.", f"End it with `ari-hpc model stop {name}`."
            )
        resources = jobs.task_resources(settings, settings.slurm.time)
        demand, allowed = admission.admit(resources, policies, "The server", "`slurm.time`")
        seconds = resources.seconds or demand.longest(allowed.limits) or SECONDS_IF_UNLIMITED
        served_file(name).unlink(missing_ok=True)  # of one that was killed
        request = Request(
            name=_job(name).name,
            module="ari_hpc.llm.serving",
            arguments=[name, *arguments],
            resources=replace(resources, seconds=seconds),
            setup=jobs.setup_lines(settings),
        )
        return scheduler.submit(request)
    except SchedulerError as error:
        raise admission.slurm_said(error) from None


def stop_server(name: str) -> None:
    scheduler = SlurmScheduler(Path())
    try:
        live = [
            task for task in contract.tasks_of(scheduler, [_job(name)]) if task.phase != "ended"
        ]
        scheduler.act("cancel", live)
    except SchedulerError as error:
        raise admission.slurm_said(error) from None
    if not live:
        raise BadInput(f"No job serves `{name}`.", "`squeue --me` shows your jobs.")
