"""What a run would submit, and the most that it could spend."""

import math
import time
from dataclasses import dataclass

from ari_hpc.agents.contract import ROUNDS
from ari_hpc.agents.ideas import PERSONAS
from ari_hpc.agents.judge import SECOND_OPINIONS
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.state import RunState
from ari_hpc.cluster import jobs, pacing
from ari_hpc.domain.events import TasksRequested
from ari_hpc.llm.model import TRIES
from ari_hpc.paper.writer import PARTS
from ari_hpc.search import idea_state
from ari_scheduler.batch import BatchJob


@dataclass(frozen=True)
class Forecast:
    scripts: dict[str, str]
    core_hours: float
    gpu_hours: float
    tokens: int


def forecast(record: RunRecord) -> Forecast:
    """At worst every node takes a task's whole time, and every call fills the context."""
    settings, limits, budget = record.settings, record.limits, record.settings.budget
    paths = PathManager(PathManager.checkpoints(record.workspace) / "RUN")
    seconds = pacing.task_seconds(RunState.blank(record), settings, limits.max_task_seconds)
    name, gpus = f"{paths.job_prefix}1", settings.slurm.gpu_count
    requested = TasksRequested(
        at=time.time(),
        name=name,
        count=pacing.worker_slots(settings),
        seconds=seconds,
        cpus=limits.task_cpus,
    )
    requests = {"The tasks": jobs.task_request(paths, record, requested)}
    if record.head == "job":
        requests = {"The head job": jobs.head_request(paths, record, 1), **requests}
    nodes = settings.bfts.max_total_nodes
    task_count = nodes + (2 if settings.stages.until == "ors" else 1)  # to confirm, to reproduce
    hours = task_count * seconds / 3600
    head_hours = hours / pacing.worker_slots(settings) if record.head == "job" else 0
    steps = settings.bfts.max_react_steps if settings.agent.mode == "react" else 1
    calls = nodes * (steps + TRIES * (2 + SECOND_OPINIONS))
    if settings.ideas.count:  # the panel, and at each stall a judge, new ideas and a contract
        stalls = nodes // idea_state.SHORTEST_WINDOW
        calls += TRIES * (1 + 2 * len(PERSONAS) + ROUNDS + stalls * (2 + ROUNDS))
    if settings.stages.until != "search":  # parts drafted and refined, reviews, and figures
        calls += 2 * len(PARTS) + TRIES * (record.venue.params.num_reviews_ensemble + 2 + 12)
    if settings.stages.until == "ors":  # each leaf is proposed, and graded for two submissions
        calls += TRIES * settings.ors.leaves * (1 + 2 * (1 + settings.ors.votes))
    return Forecast(
        scripts={
            title: BatchJob(request, paths.logs).script() for title, request in requests.items()
        },
        core_hours=min(hours * limits.task_cpus + head_hours, budget.core_hours or math.inf),
        gpu_hours=min(hours * gpus, budget.gpu_hours or math.inf),
        tokens=min(filter(None, [calls * record.context_tokens, budget.tokens])),
    )
