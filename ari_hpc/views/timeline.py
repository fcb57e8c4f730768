"""What a run's state forgets: when results came, and which slot did what."""

import heapq
from dataclasses import dataclass, field
from typing import Literal

from ari_hpc.checkpoint.state import RunState, task_name
from ari_hpc.domain import events
from ari_hpc.search.node import Node
from ari_hpc.settings.experiment import Experiment


@dataclass(frozen=True)
class Cost:
    """What the whole run had spent when a node finished."""

    seconds: float
    tokens: int
    core_hours: float


@dataclass
class SlotSpan:
    slot: int
    kind: Literal["queued", "idle", "node", "lost"]  # a task is idle under the nodes that it runs
    start: float
    end: float | None = None
    work: str = ""


def score_of(node: Node, experiment: Experiment) -> float | None:
    """What it is ranked by, in the metric's own direction."""
    if node.merit is None or not experiment.metric:
        return node.merit
    return node.merit * experiment.merit(1)


@dataclass
class Timeline:
    costs: dict[str, Cost] = field(default_factory=dict)
    spans: list[SlotSpan] = field(default_factory=list)
    _open: dict[str, SlotSpan] = field(default_factory=dict)  # by task, and by work
    _free_slots: list[int] = field(default_factory=list)
    _slots: int = 0
    _cores: dict[str, int] = field(default_factory=dict)  # of running tasks
    _cores_in_use: int = 0
    _core_seconds: float = 0
    _counted_to: float = 0

    def note(self, event: events.Event, state: RunState) -> None:
        """`state` is the one just after the event."""
        self._core_seconds += self._cores_in_use * max(event.at - self._counted_to, 0)
        self._counted_to = event.at
        match event:
            case events.TasksRequested():
                for index in range(event.count):
                    self._begin(
                        task_name(event.name, index), SlotSpan(self._slot(), "queued", event.at)
                    )
            case events.TaskStarted():
                self._start(event, state.tasks.all[event.task].request.cpus)
            case events.TasksEnded():
                self._release(event)
            case events.WorkClaimed() if task := self._open.get(event.task):
                self._begin(event.id, SlotSpan(task.slot, "node", event.at, work=event.id))
            case events.WorkRetried() | events.NodeWithdrawn() if lost := self._end(
                event.id, event.at
            ):
                lost.kind = "lost"
            case events.ConfirmationFinished():
                self._end(event.id, event.at)
            case events.NodeFinished():
                self._finish(event, state)

    def _start(self, event: events.TaskStarted, cores: int) -> None:
        queued = self._end(event.task, event.at)
        self._begin(event.task, SlotSpan(queued.slot if queued else self._slot(), "idle", event.at))
        self._cores_in_use += cores - self._cores.get(event.task, 0)
        self._cores[event.task] = cores

    def _release(self, event: events.TasksEnded) -> None:
        for name in event.tasks:
            self._cores_in_use -= self._cores.pop(name, 0)
            if span := self._end(name, event.at):
                heapq.heappush(self._free_slots, span.slot)

    def _finish(self, event: events.NodeFinished, state: RunState) -> None:
        if (span := self._end(event.id, event.at)) and event.result.seconds:
            span.end = min(event.at, span.start + event.result.seconds)  # the rest was its judge's
        hours = (self._core_seconds + state.head_core_seconds) / 3600
        self.costs[event.id] = Cost(state.wall_seconds, state.tokens.total, hours)

    def _slot(self) -> int:
        if self._free_slots:
            return heapq.heappop(self._free_slots)
        self._slots += 1
        return self._slots

    def _begin(self, name: str, span: SlotSpan) -> None:
        self._open[name] = span
        self.spans.append(span)

    def _end(self, name: str, at: float) -> SlotSpan | None:
        if span := self._open.pop(name, None):
            span.end = at
        return span
