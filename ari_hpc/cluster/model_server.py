"""Queues and ends the Slurm job that serves an open model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ari_hpc.cluster import admission, jobs
from ari_hpc.cluster.single_job import SingleJob
from ari_hpc.errors import BadInput
from ari_hpc.llm.embedded.launch import embedded_weights
from ari_hpc.llm.endpoints import served_file
from ari_hpc.settings.policy import Policy
from ari_hpc.settings.schema import Settings
from ari_scheduler import contract, open_scheduler
from ari_scheduler.contract import Job, Request, SchedulerError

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


async def submit_server(
    settings: Settings, policies: Sequence[Policy], arguments: list[str]
) -> Job:
    name = settings.llm.server or ""
    request = Request(
        name=jobs.MODEL_PREFIX + name,
        module="ari_hpc.llm.serving",
        arguments=[name, *arguments],
        setup=jobs.setup_lines(settings),
    )
    server = SingleJob(open_scheduler("slurm", served_file(name).parent), request)
    try:
        if await server.is_under_way():
            fix = f"End it with `ari-hpc model stop {name}`."
            raise BadInput(f"`{name}` is served already.", fix)
        resources = jobs.task_resources(settings, settings.slurm.time)
        size, allowed = admission.admit(resources, policies, "The server", "`slurm.time`")
        seconds = resources.seconds or size.longest(allowed.limits) or SECONDS_IF_UNLIMITED
        server.request = replace(request, resources=replace(resources, seconds=seconds))
        served_file(name).unlink(missing_ok=True)  # a server that was killed has left it
        await server.submit()
    except SchedulerError as error:
        raise admission.as_user_error(error) from None
    return server.job


def stop_server(name: str) -> None:
    scheduler, job = open_scheduler("slurm"), Job(jobs.MODEL_PREFIX + name)
    try:
        live = [task for task in contract.tasks_of(scheduler, [job]) if task.phase != "ended"]
        scheduler.act("cancel", live)
    except SchedulerError as error:
        raise admission.as_user_error(error) from None
    if not live:
        raise BadInput(f"No job serves `{name}`.", "`squeue --me` shows your jobs.")
