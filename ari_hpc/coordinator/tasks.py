"""The run's tasks: a fold over the journal's fleet events."""

import statistics
from collections import deque
from dataclasses import dataclass, field

from ari_hpc.checkpoint import events
from ari_scheduler.contract import Job

DISMISSED = "DISMISSED"  # the state of a task that the coordinator itself ended


def task_name(job_name: str, index: int) -> str:
    return f"{job_name}.{index}"


@dataclass
class TaskRecord:
    job_name: str
    requested_at: float
    seconds: float | None  # its time limit
    started_at: float | None = None
    ended_at: float | None = None
    end_state: str = ""


@dataclass
class Tasks:
    jobs: dict[str, Job] = field(default_factory=dict)
    all: dict[str, TaskRecord] = field(default_factory=dict)
    live: dict[str, TaskRecord] = field(default_factory=dict)
    waits: deque[float] = field(default_factory=lambda: deque(maxlen=9))

    def apply(self, event: events.FleetEvent) -> None:
        match event:
            case events.TasksRequested():
                self.jobs[event.name] = Job(event.name)
                for index in range(event.count):
                    name = task_name(event.name, index)
                    self.all[name] = self.live[name] = TaskRecord(
                        event.name, event.at, event.seconds
                    )
            case events.TasksQueued():
                self.jobs[event.name] = Job(event.name, event.job_id, event.cluster)
            case events.TaskStarted():
                task = self.live[event.task] = self.all[event.task]
                task.started_at, task.ended_at = event.at, None
                self.waits.append(event.at - task.requested_at)
            case events.TasksEnded():
                for name in event.tasks:
                    task = self.live.pop(name)
                    task.ended_at, task.end_state = event.at, event.state

    @property
    def live_jobs(self) -> list[Job]:
        return [self.jobs[name] for name in {task.job_name for task in self.live.values()}]

    @property
    def running(self) -> list[TaskRecord]:
        return [task for task in self.live.values() if task.started_at is not None]

    @property
    def queue_wait(self) -> float:
        """As seen lately."""
        return statistics.median(self.waits) if self.waits else 0
