"""Keeps all of a user's runs within one quota, with no lock between them.

Under a quota, tasks are submitted held. Each coordinator sees the same queue, and releases a task
of its own only when fewer than the quota are ahead of it by job id. No task can get in front of one
that is there already, so the released ones never number more than the quota.
"""

import math

from ari_hpc.coordinator.dispatch import jobs
from ari_hpc.coordinator.dispatch.fleet import Fleet
from ari_scheduler.contract import Task


def _in_line(fleet: Fleet) -> list[Task]:
    partitions = set((fleet.run.record.provision.fit.partition or "").split(","))
    ours = fleet.run.tasks.all
    line = [
        task
        for name, task in fleet.seen.items()
        if jobs.run_of(task.job_name)
        and not jobs.is_head(task.job_name)
        and task.phase != "ended"
        and not partitions.isdisjoint(task.partition.split(","))
        and not (name in ours and ours[name].ended_at and not ours[name].end_state)  # it is exiting
    ]
    return sorted(line, key=lambda task: (int(task.job_id), task.index))


def room(fleet: Fleet) -> float:
    """For more tasks. With none, one may still stand in line, so that runs take turns."""
    quota, tasks = fleet.run.record.provision.fit.user_quota, fleet.run.tasks
    if quota is None:
        return math.inf
    others = sum(not fleet.is_own(task.job_name) for task in _in_line(fleet))
    is_in_line = len(tasks.live) > len(tasks.running)
    return max(quota - others - len(tasks.live), len(tasks.live) < quota and not is_in_line)


def may_start(fleet: Fleet) -> list[Task]:
    """This run's queued tasks whose turn it is."""
    quota = fleet.run.record.provision.fit.user_quota
    allowed = [] if fleet.run.state.paused else _in_line(fleet)[:quota]
    return [task for task in allowed if fleet.is_own(task.job_name) and task.phase == "queued"]
