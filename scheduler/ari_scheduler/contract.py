"""What a scheduler is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

Action = Literal["hold", "release", "cancel"]


@dataclass(frozen=True)
class Resources:
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    machines: int = 1
    ranks: int = 1
    cpus: int | None = None  # for each rank
    gpus: int = 0  # on each machine
    gpu_type: str | None = None
    mem_bytes: int | None = None  # on each machine
    exclusive: bool = False
    constraint: str | None = None
    seconds: float | None = None
    options: Sequence[str] = ()


@dataclass(frozen=True)
class Request:
    """`count` array tasks, or a plain job, each of which runs `python -m module arguments`."""

    name: str  # unique, so that a job can be found when the answer to its submission is lost
    module: str
    arguments: Sequence[str] = ()
    count: int | None = None
    resources: Resources = Resources()
    setup: Sequence[str] = ()
    held: bool = False
    after: str | None = None  # the id of a job that must end first


@dataclass(frozen=True)
class Job:
    name: str
    id: str | None = None
    cluster: str | None = None


@dataclass(frozen=True)
class Task:
    job_name: str
    index: int
    id: str
    phase: Literal["queued", "running", "ended", "unknown"]
    state: str = ""  # the scheduler's own word
    reason: str = ""
    partition: str = ""
    cpus: int = 0
    elapsed: int | None = None
    time_limit: int | None = None
    preempted: bool = False
    cluster: str | None = None

    @property
    def job_id(self) -> str:
        return self.id.partition("_")[0]

    @property
    def is_held(self) -> bool:
        return self.phase == "queued" and self.reason == "JobHeldUser"


class SchedulerError(Exception):
    pass


class NoAnswer(SchedulerError):
    """Nothing is known: a submission may have gone through, and a task may still run."""


class QueueFull(SchedulerError):
    """Refused for now; fewer tasks, or the same ones later, may be accepted."""


class Refused(SchedulerError):
    """Asking again will not help."""


class Scheduler(Protocol):
    def submit(self, request: Request) -> Job: ...

    def queue(self, jobs: Sequence[Job]) -> list[Task]:
        """Returns these jobs' tasks, and maybe the user's others, in one query.

        Those that ended a while ago may be left out.
        """

    def act(self, action: Action, tasks: Sequence[Task]) -> None: ...

    def history(self, ids: Sequence[str], cluster: str | None = None) -> list[Task]:
        """Returns what is still known about tasks that have left the queue."""


def tasks_of(scheduler: Scheduler, jobs: Sequence[Job]) -> list[Task]:
    """Finds the jobs' tasks by name, since the id of an old job may have been reused."""
    names = {job.name for job in jobs}
    return [task for task in scheduler.queue(jobs) if task.job_name in names] if jobs else []


def cancel(scheduler: Scheduler, jobs: Sequence[Job]) -> None:
    scheduler.act("cancel", [task for task in tasks_of(scheduler, jobs) if task.phase != "ended"])
