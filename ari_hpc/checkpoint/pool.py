"""The pool, through which the coordinator and its tasks talk: tickets and worker slots.

A ticket moves from pending/ to claimed/ to done/, always by an atomic rename.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.domain.events import Result
from ari_hpc.domain.report import Brief
from ari_hpc.domain.research import Contract, Idea


class NodeTicket(BaseModel):
    kind: Literal["node"] = "node"
    brief: Brief
    parent_result: Result | None
    ancestors: list[str] = []  # those whose measured files it is shown
    inherited: dict[str, list[str]] = {}  # the names that some of them hold, to compute from
    idea: Idea | None = None
    contract: Contract | None = None
    hints: list[str] = []  # the user's
    tokens: int | None = None  # that its loop may spend
    bytes: int | None = None  # that it may add to the checkpoint
    not_after: float | None = None  # when the run's wall time calls it off
    roots_machine: str = ""  # the kind that measured the baseline, if there is one
    baselines: dict[str, float] = {}  # its metric on the other kinds so far
    repeats: int
    measure_seconds: float


class ConfirmationTicket(BaseModel):
    kind: Literal["confirmation"] = "confirmation"
    ancestors: dict[str, list[str]]  # of each contender, best first
    baseline: str | None
    measure_seconds: float


Ticket = NodeTicket | ConfirmationTicket
TICKET: TypeAdapter[Ticket] = TypeAdapter(Annotated[Ticket, Field(discriminator="kind")])


class PoolStatus(BaseModel):
    """What tasks need in order to decide whether to stay."""

    closed: bool = False
    paused: bool = False
    width: int | None = None
    not_after: float | None = None  # when the wall time calls nodes off; a pause moves it
    more_to_come: bool = True
    released_at: float = 0  # when tasks were last released; being held is no queue wait
    longest_seconds: float = 0  # of the nodes so far
    refill_seconds: float = 0  # from a report to the next ticket


@dataclass(frozen=True)
class Offer:
    """A pending ticket. Its name says enough to choose among them from one listing."""

    id: str
    attempt: int
    priority: float

    @property
    def name(self) -> str:
        return f"{self.id}@{self.attempt}@{float(self.priority)!r}"


@dataclass(frozen=True)
class ClaimedTicket:
    """A ticket that a task has taken. The attempt's folder has the same name."""

    id: str
    attempt: int
    task: str

    @property
    def name(self) -> str:
        return f"{self.id}@{self.attempt}@{self.task}"

    @classmethod
    def named(cls, name: str) -> "ClaimedTicket":
        return cls(*_split(name))


def _split(name: str) -> tuple[str, int, str]:
    work_id, attempt, rest = name.split("@")
    return work_id, int(attempt), rest


class Pool:
    def __init__(self, paths: PathManager) -> None:
        self.paths = paths

    def offers(self) -> list[Offer]:
        """Returns the best first, and of equals the oldest."""
        parts = map(_split, atomic.names_in(self.paths.pending))
        offers = [Offer(work_id, attempt, float(priority)) for work_id, attempt, priority in parts]
        return sorted(offers, key=lambda offer: (-offer.priority, len(offer.id), offer.id))

    def claims(self) -> list[ClaimedTicket]:
        return _claims_in(self.paths.claimed)

    def handed_in(self) -> list[ClaimedTicket]:
        return _claims_in(self.paths.done)

    def offer(self, offer: Offer, ticket: Ticket) -> None:
        atomic.write_model(self.paths.pending / offer.name, ticket)

    def claim(self, offer: Offer, task: str) -> ClaimedTicket | None:
        claim = ClaimedTicket(offer.id, offer.attempt, task)
        taken = atomic.take(self.paths.pending / offer.name, self.paths.claimed / claim.name)
        return claim if taken else None

    def withdraw(self, offer: Offer) -> bool:
        """Returns False if a task has claimed it first."""
        aside = self.paths.pool / offer.name
        taken = atomic.take(self.paths.pending / offer.name, aside)
        aside.unlink(missing_ok=True)
        return taken

    def ticket(self, claim: ClaimedTicket) -> Ticket:
        return TICKET.validate_json((self.paths.claimed / claim.name).read_bytes())

    def hand_in(self, claim: ClaimedTicket) -> None:
        atomic.take(self.paths.claimed / claim.name, self.paths.done / claim.name)

    def discard(self, claim: ClaimedTicket) -> None:
        for folder in (self.paths.claimed, self.paths.done):
            (folder / claim.name).unlink(missing_ok=True)

    def set_status(self, status: PoolStatus) -> None:
        atomic.write_model(self.paths.pool_status, status)

    def status(self) -> PoolStatus:
        try:
            return PoolStatus.model_validate_json(self.paths.pool_status.read_bytes())
        except (OSError, ValueError):
            return PoolStatus()  # just after it is replaced, NFS may give a stale handle or size


def _claims_in(folder: Path) -> list[ClaimedTicket]:
    return [ClaimedTicket.named(name) for name in sorted(atomic.names_in(folder))]


class WorkerSlots:
    """One file for each task that may work at once. A task works only while it holds one.

    Replacements are queued before they are needed and may start early, so the slots keep the width.
    """

    def __init__(self, paths: PathManager) -> None:
        self._folder = paths.slots
        self._provided = 0
        self._exits = paths.exits
        self._requests = paths.slot_requests

    def holders(self) -> dict[str, str]:
        """Returns the number of the slot that each task holds."""
        names = (name.partition("@") for name in atomic.names_in(self._folder))
        return {task: number for number, _, task in names if task}

    def provide(self, count: int) -> None:
        """Slots are made only when their count changes: a listing may miss one being renamed."""
        present = {int(name.partition("@")[0]) for name in atomic.names_in(self._folder)}
        for number in set(range(self._provided, count)) - present:
            (self._folder / str(number)).touch()
        for number in present:
            if number >= count:  # a task that holds it keeps it until its node is done
                (self._folder / str(number)).unlink(missing_ok=True)
        self._provided = count

    def take(self, task: str) -> str | None:
        names = atomic.names_in(self._folder)
        for name in names:
            if name.endswith(f"@{task}"):  # it was requeued
                return name.partition("@")[0]
        for number in filter(str.isdigit, names):
            if atomic.take(self._folder / number, self._folder / f"{number}@{task}"):
                return number
        return None

    def is_held(self, number: str, task: str) -> bool:
        return (self._folder / f"{number}@{task}").exists()

    def free(self, number: str, task: str) -> None:
        atomic.take(self._folder / f"{number}@{task}", self._folder / number)

    def request_slot(self, task: str) -> None:
        """Asks a task that holds a slot to leave, since none is free."""
        (self._requests / task).touch()

    def withdraw_request(self, task: str) -> None:
        (self._requests / task).unlink(missing_ok=True)

    def grant_a_request(self, task: str) -> bool:
        """Returns True, for each request, to just one of the tasks that hold a slot."""
        answered = self._requests / f".{task}"
        is_ours = any(
            atomic.take(self._requests / name, answered) for name in atomic.names_in(self._requests)
        )
        answered.unlink(missing_ok=True)
        return is_ours

    def record_exit(self, task: str, seconds: float) -> None:
        """Spares the coordinator from asking Slurm whether the task has ended, and when."""
        (self._exits / f"{task}@{math.ceil(seconds)}").touch()

    def exits(self) -> dict[str, int]:
        names = (name.partition("@") for name in atomic.names_in(self._exits))
        return {task: int(seconds) for task, _, seconds in names}

    def forget_exit(self, task: str, seconds: int) -> None:
        (self._exits / f"{task}@{seconds}").unlink(missing_ok=True)
