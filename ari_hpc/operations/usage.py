"""What a run has spent, against its budgets."""

import time
from dataclasses import dataclass

from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.coordinator.state import RunState


@dataclass(frozen=True)
class Use:
    spent: float
    budget: float | None


def usage_of(record: RunRecord, state: RunState) -> dict[str, Use]:
    budget, tasks, now = record.settings.budget, state.tasks, time.time()
    live_gpu_seconds = sum(task.seconds_by(now) * task.request.gpus for task in tasks.live.values())
    core_seconds = state.core_seconds + tasks.core_seconds_by(now)
    return {
        "nodes": Use(state.tree.finished_count, record.settings.bfts.max_total_nodes),
        "tokens": Use(state.tokens.total, budget.tokens),
        "core_hours": Use(core_seconds / 3600, budget.core_hours),
        "gpu_hours": Use((tasks.gpu_seconds + live_gpu_seconds) / 3600, budget.gpu_hours),
        "wall_seconds": Use(state.wall_seconds, budget.wall),
        "disk_bytes": Use(state.stored_bytes, budget.disk),
    }
