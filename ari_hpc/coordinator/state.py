"""A run's state: the one fold over its journal, which `resume` and `status` use too."""

from dataclasses import dataclass, field

from ari_hpc.checkpoint import events
from ari_hpc.checkpoint.contract import read_contract
from ari_hpc.checkpoint.journal import read_events
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.coordinator.tasks import Tasks
from ari_hpc.search.node import ROOT
from ari_hpc.search.tree import Tree

# `resume` and `cancel` write these, perhaps days after the coordinator's last word.
_ALSO_AFTER_A_CRASH = (events.LeaseTaken, events.TokensSpent, events.TasksEnded)


@dataclass
class NodeTimes:
    """Of nodes with a loop, which the root has not."""

    count: int = 0
    total: float = 0
    longest: float = 0

    @property
    def mean(self) -> float | None:
        return self.total / self.count if self.total else None


@dataclass
class RunState:
    tree: Tree
    tasks: Tasks = field(default_factory=Tasks)
    tokens: Ledger = field(default_factory=Ledger)
    times: NodeTimes = field(default_factory=NodeTimes)
    ending: events.Stopped | None = None
    paused: bool = False  # by `steer`, with the coordinator still there
    barren_starts: int = 0  # coordinators in a row that have finished nothing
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

    @classmethod
    def replay(cls, paths: PathManager, record: RunRecord) -> "RunState":
        state = cls.blank(record)
        for event in read_events(paths.journal):
            state.apply(event)
        if minted := state.minted_elsewhere(paths):
            state.apply(minted)
        return state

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
        if isinstance(event, events.FleetEvent):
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
                self.barren_starts = self.barren_starts * event.is_successor + 1
                self.paused &= event.is_successor
            case events.HandedOver():
                self.barren_starts = 0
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
        self.stage, self.barren_starts = event.stage, 0
        self.stage_notes[event.stage] = event.note

    def _note_search(self, event: events.SearchEvent) -> None:
        match event:
            case events.NodeFinished():
                self.barren_starts, self.stage, self.has_current_paper = 0, None, False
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
