"""The journal's events. A run's state is a fold over them."""

import time
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from ari_hpc.domain.report import Confirmation, Failure, Label, Ledger, Text
from ari_hpc.domain.research import Contract, Idea

Ending = Literal["finished", "failed", "paused", "cancelled"]
Action = Literal["continue", "switch_to_idea", "fanout", "terminate"]
PaperStage = Literal[
    "science_data", "related_work", "figures", "ear", "draft", "gate", "review", "refine", "paper"
]
Stage = Literal[PaperStage, "reproduction", "rubric", "ors"]


class Result(BaseModel):
    """The part of a node's report that the search goes by."""

    failure: Failure | None = None
    cause: Text | None = None
    sterile: bool = False
    metrics: dict[str, float] = {}  # lists stay in the report
    names: list[str] = []  # the names of its measurements
    samples: list[float] = []  # the metric in each repeat
    machine: Text = ""
    baseline_on_host: float | None = None
    in_process: bool = False
    changes_measurement: bool = False
    remark: Text = ""  # for the user, on what became of its files
    repeats_agree: bool | None = None  # None if there were fewer than two
    scientific_score: float | None = None
    summary: Text = ""
    hints: list[Text] = []
    large_outputs: list[str] = []
    stored_bytes: int = 0
    seconds: float = 0
    measuring_seconds: float = 0  # of the slowest repeat


class Grant(BaseModel, frozen=True):
    """What is set aside for a node out of the run's budgets. None where there is no budget."""

    tokens: int | None = None
    bytes: int | None = None


class Steering(BaseModel):
    hint: Text | None = None
    expand: list[str] = []
    forbid: list[str] = []
    allow: list[str] = []
    pause: bool | None = None
    settings: dict[str, str] = {}


class _Event(BaseModel):
    at: float = Field(default_factory=lambda: time.time())
    lease: int = 0  # the number of its writer's lease, which the journal fills in


class LeaseTaken(_Event):
    """From here on, what the holder of an earlier lease still writes is passed over."""

    type: Literal["lease_taken"] = "lease_taken"


class Started(_Event):
    type: Literal["started"] = "started"
    host: str
    is_successor: bool = False
    head_cpus: int = 0  # 0 unless the coordinator is a Slurm job


class HandedOver(_Event):
    """The head job leaves, and its tasks go on for its successor to adopt."""

    type: Literal["handed_over"] = "handed_over"


class HeadCharged(_Event):
    """The head job's time is charged ahead, so that none goes uncounted if it is killed."""

    type: Literal["head_charged"] = "head_charged"
    core_seconds: float


class Steered(_Event):
    type: Literal["steered"] = "steered"
    request: str
    steering: Steering


class SearchClosed(_Event):
    """No further node will be started, although the node budget is not spent."""

    type: Literal["search_closed"] = "search_closed"
    reason: str | None  # None opens it again


class Stopped(_Event):
    type: Literal["stopped"] = "stopped"
    state: Ending
    reason: Text = ""


class StageFinished(_Event):
    type: Literal["stage_finished"] = "stage_finished"
    stage: Stage
    note: Text = ""  # for `ear`, its digest
    passed: bool | None = None  # whether the paper passed the gate, if one was written


class TokensSpent(_Event):
    type: Literal["tokens_spent"] = "tokens_spent"
    tokens: Ledger


class IdeasRanked(_Event):
    type: Literal["ideas_ranked"] = "ideas_ranked"
    ideas: list[Idea]
    notes: list[Text] = []


class ContractMinted(_Event):
    type: Literal["contract_minted"] = "contract_minted"
    contract: Contract


class LineageDecided(_Event):
    """The search has stalled, and this is what it does next."""

    type: Literal["lineage_decided"] = "lineage_decided"
    action: Action
    by: Literal["rule", "judge"]
    reason: Text
    new_ideas: list[Idea] = []  # appended to the list of ideas
    opened: list[int] = []  # the ideas that get a sub-experiment
    slots: int = 0  # how many of the next nodes go to the opened ideas, in turn


class NodeReserved(_Event):
    """A parent was chosen. The child counts against the budget before it has a direction."""

    type: Literal["node_reserved"] = "node_reserved"
    id: str
    parent_id: str | None
    required_label: Label | None = None
    idea: int | None = None  # its place in the list of ideas
    inherited: dict[str, list[str]] = {}  # under lineage chaining, the names that ancestors hold
    grant: Grant = Grant()


class NodePlanned(_Event):
    type: Literal["node_planned"] = "node_planned"
    id: str
    label: Label
    raw_label: Text = ""
    direction: Text


class NodeWithdrawn(_Event):
    type: Literal["node_withdrawn"] = "node_withdrawn"
    id: str


class NodeFinished(_Event):
    type: Literal["node_finished"] = "node_finished"
    id: str
    result: Result


class ConfirmationOpened(_Event):
    type: Literal["confirmation_opened"] = "confirmation_opened"
    id: str
    node_ids: list[str]


class ConfirmationFinished(_Event):
    type: Literal["confirmation_finished"] = "confirmation_finished"
    id: str
    confirmation: Confirmation | None  # None if the cluster never let it end


class WorkClaimed(_Event):
    type: Literal["work_claimed"] = "work_claimed"
    id: str
    task: str


class WorkRetried(_Event):
    type: Literal["work_retried"] = "work_retried"
    id: str
    cause: Text
    counted: bool  # whether it counts towards `bfts.max_attempts`
    tokens: int = 0  # what the lost attempt took from the node's grant
    seconds: float = 0


class TasksRequested(_Event):
    """Written before the scheduler is asked, so that no job can exist unknown to the journal."""

    type: Literal["tasks_requested"] = "tasks_requested"
    name: str
    count: int
    seconds: float | None  # their time limit
    cpus: int
    gpus: int = 0
    sub_job: str | None = None  # the request that it serves, unless these are tasks for nodes


class TasksQueued(_Event):
    type: Literal["tasks_queued"] = "tasks_queued"
    name: str
    job_id: str | None
    cluster: str | None = None


class TasksReleased(_Event):
    type: Literal["tasks_released"] = "tasks_released"


class TaskStarted(_Event):
    type: Literal["task_started"] = "task_started"
    task: str


class TasksEnded(_Event):
    type: Literal["tasks_ended"] = "tasks_ended"
    tasks: list[str]
    state: str = ""  # how the scheduler saw it end, if it did not exit cleanly
    core_seconds: float = 0
    gpu_seconds: float = 0


class TasksWaiting(_Event):
    type: Literal["tasks_waiting"] = "tasks_waiting"
    reasons: dict[str, int]  # the number of tasks for each of Slurm's reasons


SearchEvent = (
    IdeasRanked
    | ContractMinted
    | LineageDecided
    | NodeReserved
    | NodePlanned
    | NodeWithdrawn
    | NodeFinished
    | ConfirmationOpened
    | ConfirmationFinished
    | WorkClaimed
    | WorkRetried
    | Steered
    | SearchClosed
)
TaskEvent = TasksRequested | TasksQueued | TasksReleased | TaskStarted | TasksEnded | TasksWaiting
RunEvent = LeaseTaken | Started | HandedOver | Stopped | TokensSpent | HeadCharged | StageFinished
Event = Annotated[RunEvent | SearchEvent | TaskEvent, Field(discriminator="type")]
