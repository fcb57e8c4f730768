"""Keeps all of a user's runs within one quota, with no lock between them.

Under a quota, tasks are submitted held. Each coordinator sees the same queue, and the free places
go to the held tasks with the lowest job ids. No task can get in front of one that is there already,
so coordinators that each release only their own never release too many.
"""

import math

from ari_hpc.coordinator.dispatch import jobs
from ari_hpc.coordinator.dispatch.fleet import Fleet
from ari_scheduler.contract import Task

# Another run's task that is not released when its turn has come has a paused or dead coordinator.
FORFEIT_POLLS = 4
FORFEIT_SECONDS = 20


class Turns:
    def __init__(self, fleet: Fleet) -> None:
        self.fleet, self.run = fleet, fleet.run
        self._due_since: dict[str, float] = {}

    def room(self) -> float:
        """For more tasks. With none, one may still stand in line, so that runs take turns."""
        quota, tasks = self.run.record.provision.fit.user_quota, self.run.tasks
        if quota is None:
            return math.inf
        others = sum(not self.fleet.is_own(task.job_name) for task in self._line())
        is_in_line = len(tasks.live) > len(tasks.running)
        return max(quota - others - len(tasks.live), len(tasks.live) < quota and not is_in_line)

    def due(self) -> list[Task]:
        """This run's held tasks whose turn it is."""
        quota, line = self.run.record.provision.fit.user_quota, self._line()
        held = [task for task in line if task.is_held]
        due = held[: max(quota - (len(line) - len(held)), 0)] if quota else held
        for task in due:
            if not self.fleet.is_own(task.job_name):
                self._due_since.setdefault(task.id, self.fleet.seen_at)
        return [task for task in due if self.fleet.is_own(task.job_name)]

    def _line(self) -> list[Task]:
        live = [
            task
            for name, task in self.fleet.seen.items()
            if jobs.run_of(task.job_name)
            and not jobs.is_head(task.job_name)
            and task.phase != "ended"
            and not self._is_exiting(name)
            and not self._has_forfeited(task)
        ]
        # A site may send tasks to another partition than the one asked for.
        own = [task.partition for task in live if self.fleet.is_own(task.job_name)]
        partitions = set(",".join([self.run.record.provision.fit.partition or "", *own]).split(","))
        line = [task for task in live if not partitions.isdisjoint(task.partition.split(","))]
        return sorted(line, key=lambda task: (int(task.job_id), task.index))

    def _is_exiting(self, name: str) -> bool:
        record = self.run.tasks.all.get(name)
        return bool(record and record.ended_at and not record.end_state)

    def _has_forfeited(self, task: Task) -> bool:
        poll = self.run.record.provision.fit.poll_seconds(self.run.settings)
        waited = self.fleet.seen_at - self._due_since.get(task.id, math.inf)
        return task.is_held and waited > FORFEIT_POLLS * poll + FORFEIT_SECONDS
