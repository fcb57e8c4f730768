"""What a scheduler is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(frozen=True)
class Resources:
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    cpus: int | None = None
    gpus: int = 0
    mem_bytes: int | None = None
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


@dataclass(frozen=True)
class Limits:
    max_seconds: float | None = None
    max_array_size: int | None = None


class SchedulerError(Exception):
    pass


class NoAnswer(SchedulerError):
    """Nothing is known: a submission may have gone through, and a task may still run."""


class QueueFull(SchedulerError):
    """Refused for now; fewer tasks, or the same ones later, may be accepted."""


class Refused(SchedulerError):
    """Asking again will not help."""


class Scheduler(Protocol):
    def limits(self, partition: str | None) -> Limits: ...

    def submit(self, request: Request) -> Job: ...

    def tasks(self, jobs: Sequence[Job]) -> list[Task]:
        """The jobs' tasks, in one query. Those that ended a while ago may be left out."""

    def cancel(self, jobs: Sequence[Job]) -> None: ...
