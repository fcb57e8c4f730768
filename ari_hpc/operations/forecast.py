"""What a run would submit, and the most that it could spend."""

import math
import time
from dataclasses import dataclass

from ari_hpc.checkpoint.events import TasksRequested
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.coordinator import pacing
from ari_hpc.coordinator.dispatch import jobs
from ari_hpc.coordinator.state import RunState
from ari_hpc.llm.model import TRIES
from ari_hpc.paper.writer import PARTS
from ari_hpc.science.contract import ROUNDS
from ari_hpc.science.evaluator import SECOND_OPINIONS
from ari_hpc.science.ideas import PERSONAS
from ari_hpc.search import lineage
from ari_scheduler.batch import BatchJob


@dataclass(frozen=True)
class Forecast:
    scripts: dict[str, str]
    core_hours: float
    gpu_hours: float
    tokens: int


def forecast(record: RunRecord) -> Forecast:
    """At worst every node takes a task's whole time, and every call fills the context."""
    settings, fit, budget = record.settings, record.provision.fit, record.settings.budget
    paths = PathManager(PathManager.checkpoints(record.workspace) / "RUN")
    seconds = pacing.task_seconds(RunState.blank(record), settings, fit.max_task_seconds)
    name, gpus = f"{jobs.job_prefix(paths)}1", settings.slurm.gpu_count
    requested = TasksRequested(
        at=time.time(), name=name, count=pacing.seats(settings), seconds=seconds, cpus=fit.task_cpus
    )
    requests = {"The tasks": jobs.task_request(paths, record, requested)}
    if record.head == "job":
        requests = {"The head job": jobs.head_request(paths, record, 1), **requests}
    nodes = settings.bfts.max_total_nodes
    hours = (
        (nodes + 1 + (settings.stages.until == "ors")) * seconds / 3600
    )  # to confirm, to reproduce
    head_hours = hours / pacing.seats(settings) * (record.head == "job")
    steps = settings.bfts.max_react_steps if settings.agent.mode == "react" else 1
    calls = nodes * (steps + TRIES * (2 + SECOND_OPINIONS))
    if settings.ideas.count:  # the panel, and at each stall a judge, new ideas and a contract
        stalls = nodes // lineage.SHORTEST_WINDOW
        calls += TRIES * (1 + 2 * len(PERSONAS) + ROUNDS + stalls * (2 + ROUNDS))
    if settings.stages.until != "search":  # parts drafted and refined, reviews, and figures
        calls += 2 * len(PARTS) + TRIES * (record.venue.params.num_reviews_ensemble + 2 + 12)
    if settings.stages.until == "ors":  # each leaf is proposed, and graded for two submissions
        calls += TRIES * settings.ors.leaves * (1 + 2 * (1 + settings.ors.votes))
    return Forecast(
        scripts={
            title: BatchJob(request, paths.logs).script() for title, request in requests.items()
        },
        core_hours=min(hours * fit.task_cpus + head_hours, budget.core_hours or math.inf),
        gpu_hours=min(hours * gpus, budget.gpu_hours or math.inf),
        tokens=min(filter(None, [calls * record.provision.context_tokens, budget.tokens])),
    )
