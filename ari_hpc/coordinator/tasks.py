"""The run's tasks: a fold over the journal's fleet events."""

import math
import statistics
from collections import deque
from dataclasses import dataclass, field

from ari_hpc.checkpoint import events
from ari_scheduler.contract import Job

TASK_MODULE = "ari_hpc.worker.task"
DISMISSED = "DISMISSED"  # the state of a task that the coordinator itself ended
STARTUP_SECONDS = 30  # that a task may have run before it takes a seat


def task_name(job_name: str, index: int) -> str:
    return f"{job_name}.{index}"


@dataclass
class TaskRecord:
    request: events.TasksRequested
    started_at: float | None = None
    ended_at: float | None = None
    end_state: str = ""

    @property
    def limit(self) -> float:
        return self.request.seconds or math.inf

    def seconds_by(self, moment: float) -> float:
        """About the most that it can have run by then."""
        seated = self.started_at or (0 if self.request.sub_job else moment)
        return max(min(moment - max(self.request.at, seated - STARTUP_SECONDS), self.limit), 0)


@dataclass
class Tasks:
    jobs: dict[str, Job] = field(default_factory=dict)
    all: dict[str, TaskRecord] = field(default_factory=dict)
    live: dict[str, TaskRecord] = field(default_factory=dict)
    sub_jobs: dict[str, str] = field(default_factory=dict)  # the task for each request
    waits: deque[float] = field(default_factory=lambda: deque(maxlen=9))
    reasons: dict[str, int] = field(default_factory=dict)
    released_at: float = 0
    core_seconds: float = 0  # of those that have ended
    gpu_seconds: float = 0

    def apply(self, event: events.FleetEvent) -> None:
        match event:
            case events.TasksRequested():
                self._request(event)
            case events.TasksQueued():
                self.jobs[event.name] = Job(event.name, event.job_id, event.cluster)
            case events.TasksReleased():
                self.released_at = event.at
            case events.TaskStarted():
                task = self.live[event.task] = self.all[event.task]
                task.started_at, task.ended_at, task.end_state = event.at, None, ""
                self.waits.append(max(event.at - max(task.request.at, self.released_at), 0))
            case events.TasksEnded():
                self.core_seconds += event.core_seconds
                self.gpu_seconds += event.gpu_seconds
                for name in event.tasks:
                    task = self.live.pop(name)
                    task.ended_at, task.end_state = event.at, event.state
            case events.TasksWaiting():
                self.reasons = event.reasons

    def _request(self, event: events.TasksRequested) -> None:
        self.jobs[event.name] = Job(event.name)
        for index in range(event.count):
            name = task_name(event.name, index)
            self.all[name] = self.live[name] = TaskRecord(event)
            if event.sub_job:
                self.sub_jobs[event.sub_job] = name

    @property
    def workers(self) -> list[TaskRecord]:
        """The live tasks that are for nodes, queued or running."""
        return [task for task in self.live.values() if not task.request.sub_job]

    @property
    def running(self) -> list[TaskRecord]:
        return [task for task in self.live.values() if task.started_at is not None]

    @property
    def queue_wait(self) -> float:
        """As seen lately."""
        return statistics.median(self.waits) if self.waits else 0

    @property
    def reserved_core_seconds(self) -> float:
        return sum((task.request.seconds or 0) * task.request.cpus for task in self.live.values())

    @property
    def reserved_gpu_seconds(self) -> float:
        return sum((task.request.seconds or 0) * task.request.gpus for task in self.live.values())

    def core_seconds_by(self, moment: float) -> float:
        return sum(task.seconds_by(moment) * task.request.cpus for task in self.live.values())
