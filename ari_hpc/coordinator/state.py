"""A run's state: the one fold over its journal, which `resume` and `status` use too."""

from dataclasses import dataclass, field

from ari_hpc.checkpoint import events
from ari_hpc.checkpoint.journal import read_events
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.coordinator.tasks import Tasks
from ari_hpc.search.node import ROOT
from ari_hpc.search.tree import Tree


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

    @classmethod
    def blank(cls, record: RunRecord) -> "RunState":
        return cls(Tree(record.settings.bfts, record.experiment))

    @classmethod
    def replay(cls, paths: PathManager, record: RunRecord) -> "RunState":
        state = cls.blank(record)
        for event in read_events(paths.journal):
            state.apply(event)
        return state

    def apply(self, event: events.Event) -> None:
        match event:
            case events.Started():
                self.ending = None
            case events.Stopped():
                self.ending = event
            case events.TokensSpent():
                self.tokens.include(event.tokens)
            case _ if isinstance(event, events.FleetEvent):
                self.tasks.apply(event)
            case _:
                self.tree.apply(event)
                self._note_time(event)

    def _note_time(self, event: events.SearchEvent) -> None:
        if isinstance(event, events.NodeFinished) and event.id != ROOT:
            self.times.count += 1
            self.times.total += event.result.seconds
            self.times.longest = max(self.times.longest, event.result.seconds)
        elif isinstance(event, events.WorkRetried):
            self.times.longest = max(self.times.longest, event.seconds)
