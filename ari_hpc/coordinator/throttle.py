"""Keeps all of a user's runs within one quota, with no lock between them.

Under a quota, tasks are submitted held. Each coordinator sees the same queue, and the free places
go to the held tasks with the lowest job ids. No task can get in front of one that is there already,
so coordinators that each release only their own never release too many.
"""

import math
from dataclasses import dataclass, field

from ari_hpc.cluster import jobs
from ari_hpc.coordinator.run import LiveRun
from ari_scheduler.contract import Task

# Another run's task that is not released when its turn has come has a paused or dead coordinator.
FORFEIT_POLLS = 4
FORFEIT_SECONDS = 20


@dataclass(frozen=True)
class QueueSnapshot:
    """All of the user's tasks at one poll, by their names."""

    tasks: dict[str, Task] = field(default_factory=dict)
    at: float = 0


class QuotaThrottle:
    def __init__(self, run: LiveRun) -> None:
        self.run = run
        self._due_since: dict[str, float] = {}

    def room(self, queue: QueueSnapshot) -> float:
        """Returns how many more tasks may be submitted."""
        quota, tasks = self.run.limits.user_quota, self.run.tasks
        if quota is None:
            return math.inf
        others = sum(not self.run.owns(task.job_name) for task in self._line(queue))
        # Even with no room one task may stand in line, so that the runs take turns.
        may_join_line = len(tasks.live) < quota and len(tasks.live) == len(tasks.running)
        return max(quota - others - len(tasks.live), 1 if may_join_line else 0)

    def due(self, queue: QueueSnapshot) -> list[Task]:
        """Returns this run's held tasks whose turn it is."""
        quota, line = self.run.limits.user_quota, self._line(queue)
        held = [task for task in line if task.is_held]
        due = held[: max(quota - (len(line) - len(held)), 0)] if quota else held
        for task in due:
            if not self.run.owns(task.job_name):
                self._due_since.setdefault(task.id, queue.at)
        return [task for task in due if self.run.owns(task.job_name)]

    def _line(self, queue: QueueSnapshot) -> list[Task]:
        """Returns the tasks that count towards the quota, oldest first."""
        live = [
            task
            for name, task in queue.tasks.items()
            if jobs.is_search_task(task.job_name)
            and task.phase != "ended"
            and not self._is_exiting(name)
            and not self._has_forfeited(task, queue.at)
        ]
        # A site may send tasks to another partition than the one asked for.
        own = [task.partition for task in live if self.run.owns(task.job_name)]
        partitions = set(",".join([self.run.limits.partition or "", *own]).split(","))
        line = [task for task in live if not partitions.isdisjoint(task.partition.split(","))]
        return sorted(line, key=lambda task: (int(task.job_id), task.index))

    def _is_exiting(self, name: str) -> bool:
        record = self.run.tasks.all.get(name)
        return bool(record and record.ended_at and not record.end_state)

    def _has_forfeited(self, task: Task, now: float) -> bool:
        patience = FORFEIT_POLLS * self.run.record.poll_seconds + FORFEIT_SECONDS
        return task.is_held and now - self._due_since.get(task.id, math.inf) > patience
