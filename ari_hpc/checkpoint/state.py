"""A run's state, which is a fold over its journal."""

import math
import statistics
from collections import deque
from dataclasses import dataclass, field

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.research import read_contract
from ari_hpc.domain import events
from ari_hpc.domain.report import Ledger
from ari_hpc.search.node import ROOT
from ari_hpc.search.tree import Tree
from ari_scheduler.contract import Job

DISMISSED = "DISMISSED"  # the state of a task that the coordinator itself ended
STARTUP_SECONDS = 30  # that a task may have run before it takes a worker slot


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
        """Returns about the longest that it can have run by that moment."""
        started = self.started_at or (0 if self.request.sub_job else moment)
        return max(min(moment - max(self.request.at, started - STARTUP_SECONDS), self.limit), 0)


@dataclass
class TaskTable:
    """Every task that the run has asked for, by its name."""

    jobs: dict[str, Job] = field(default_factory=dict)
    all: dict[str, TaskRecord] = field(default_factory=dict)
    live: dict[str, TaskRecord] = field(default_factory=dict)
    sub_jobs: dict[str, str] = field(default_factory=dict)  # the task for each request
    waits: deque[float] = field(default_factory=lambda: deque(maxlen=9))
    reasons: dict[str, int] = field(default_factory=dict)
    released_at: float = 0
    core_seconds: float = 0  # of those that have ended
    gpu_seconds: float = 0

    def apply(self, event: events.TaskEvent) -> None:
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
        """The queued and running tasks, without the sub-jobs."""
        return [task for task in self.live.values() if not task.request.sub_job]

    @property
    def running(self) -> list[TaskRecord]:
        return [task for task in self.live.values() if task.started_at is not None]

    @property
    def queue_wait(self) -> float:
        """The median of the latest waits in the queue."""
        return statistics.median(self.waits) if self.waits else 0

    @property
    def reserved_core_seconds(self) -> float:
        return sum((task.request.seconds or 0) * task.request.cpus for task in self.live.values())

    @property
    def reserved_gpu_seconds(self) -> float:
        return sum((task.request.seconds or 0) * task.request.gpus for task in self.live.values())

    def core_seconds_by(self, moment: float) -> float:
        return sum(task.seconds_by(moment) * task.request.cpus for task in self.live.values())


# `resume` and `cancel` write these, perhaps days after the coordinator's last word.
_ALSO_AFTER_A_CRASH = (events.LeaseTaken, events.TokensSpent, events.TasksEnded)


@dataclass
class NodeTimes:
    """How long nodes have taken. The root is left out, since no model works on it."""

    count: int = 0
    total: float = 0
    longest: float = 0

    @property
    def mean(self) -> float | None:
        return self.total / self.count if self.total else None


@dataclass
class RunState:
    tree: Tree
    tasks: TaskTable = field(default_factory=TaskTable)
    tokens: Ledger = field(default_factory=Ledger)
    times: NodeTimes = field(default_factory=NodeTimes)
    ending: events.Stopped | None = None
    paused: bool = False  # by `steer`, with the coordinator still there
    fruitless_starts: int = 0  # coordinators in a row that have finished nothing
    steered: set[str] = field(default_factory=set)
    head_cpus: int = 0
    head_core_seconds: float = 0
    stored_bytes: int = 0
    is_searching: bool = False  # until it stops, or goes on to the paper
    wall_seconds: float = 0
    last_event_at: float = 0
    stage: events.Stage | None = None  # the last to finish, since the last node
    stage_notes: dict[events.Stage, str] = field(default_factory=dict)
    has_current_paper: bool = False  # of the last node and the last bundle

    @classmethod
    def blank(cls, record: RunRecord) -> "RunState":
        return cls(Tree(record.settings.bfts, record.experiment))

    def minted_elsewhere(self, paths: PathManager) -> events.ContractMinted | None:
        """The `evaluator` skill can freeze a contract, but cannot write to the journal."""
        if self.tree.evidence.claims or not paths.frozen_contract.exists():
            return None
        contract = read_contract(paths)
        return events.ContractMinted(at=self.last_event_at, contract=contract) if contract else None

    @property
    def ear_digest(self) -> str | None:
        return self.stage_notes.get("ear")

    @property
    def core_seconds(self) -> float:
        return self.head_core_seconds + self.tasks.core_seconds

    def apply(self, event: events.Event) -> None:
        self._count_wall_time(event)
        if isinstance(event, events.TaskEvent):
            self.tasks.apply(event)
        elif isinstance(event, events.SearchEvent):
            self.tree.apply(event)
            self._note_search(event)
        else:
            self._note_run(event)

    def _count_wall_time(self, event: events.Event) -> None:
        kind = type(event)
        if kind in (events.Stopped, events.StageFinished):
            self.is_searching = False
        elif kind is events.Started and not event.is_successor:  # type: ignore[union-attr]
            self.is_searching = True
        elif kind in _ALSO_AFTER_A_CRASH:
            return
        elif self.is_searching and not self.paused:
            self.wall_seconds += max(event.at - self.last_event_at, 0)
        self.last_event_at = event.at

    def _note_run(self, event: events.RunEvent) -> None:
        match event:
            case events.Started():
                self.ending, self.head_cpus = None, event.head_cpus
                if not event.is_successor:
                    self.fruitless_starts, self.paused = 0, False
                self.fruitless_starts += 1
            case events.HandedOver():
                self.fruitless_starts = 0
            case events.Stopped():
                self.ending, self.paused = event, False
            case events.TokensSpent():
                self.tokens.include(event.tokens)
            case events.StageFinished():
                self._note_stage(event)
            case events.HeadCharged():
                self.head_core_seconds += event.core_seconds

    def _note_stage(self, event: events.StageFinished) -> None:
        if event.stage == "ear" and event.note != self.ear_digest:
            self.stage_notes, self.has_current_paper = {}, False  # a grade was of the old bundle
        self.has_current_paper |= event.stage == "paper"
        self.stage, self.fruitless_starts = event.stage, 0
        self.stage_notes[event.stage] = event.note

    def _note_search(self, event: events.SearchEvent) -> None:
        match event:
            case events.NodeFinished():
                self.fruitless_starts, self.stage, self.has_current_paper = 0, None, False
                self.stored_bytes += event.result.stored_bytes
                if event.id != ROOT:
                    self.times.count += 1
                    self.times.total += event.result.seconds
                    self.times.longest = max(self.times.longest, event.result.seconds)
            case events.WorkRetried():
                self.times.longest = max(self.times.longest, event.seconds)
            case events.Steered():
                self.steered.add(event.request)
                if event.steering.pause is not None:
                    self.paused = event.steering.pause
