"""What the coordinator asks of a task."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from ari_hpc.checkpoint.contract import Contract
from ari_hpc.checkpoint.events import Result
from ari_hpc.checkpoint.ideas import Idea
from ari_hpc.checkpoint.report import Brief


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


class Notice(BaseModel):
    """What tasks need in order to decide whether to stay."""

    closed: bool = False
    paused: bool = False
    width: int | None = None
    not_after: float | None = None  # when the wall time calls nodes off; a pause moves it
    more_to_come: bool = True
    released_at: float = 0  # when held tasks last were; being held is no queue wait
    longest_seconds: float = 0  # of the nodes so far
    refill_seconds: float = 0  # from a report to the next ticket
