"""A live run: what the coordinator's parts share, and the one way in which they change it."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from ari_hpc.checkpoint.events import Ending, Event, TokensSpent
from ari_hpc.checkpoint.journal import Journal
from ari_hpc.checkpoint.lease import Lease
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.pool import Pool
from ari_hpc.checkpoint.record import RunRecord, read_record
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.coordinator import pacing
from ari_hpc.coordinator.state import RunState
from ari_hpc.errors import AriError
from ari_hpc.search.node import ROOT
from ari_hpc.settings.schema import Settings


class Observer(Protocol):
    def say(self, text: str) -> None: ...

    def on_event(self, event: Event, state: RunState) -> None: ...


class Stop(AriError):
    """Ends the run in order."""

    def __init__(self, state: Ending, cause: str = "", fix: str = "", exit_code: int = 1) -> None:
        super().__init__(cause, fix)
        self.state, self.exit_code = state, exit_code


class HandOver(Exception):
    """Ends the coordinator, and leaves the run to its successor."""


@dataclass
class Latency:
    """A moving average of how long a model call takes."""

    seconds: float = 0

    def note(self, began: float) -> None:
        took = time.monotonic() - began
        self.seconds = 0.8 * self.seconds + 0.2 * took if self.seconds else took


@dataclass
class Run:
    paths: PathManager
    record: RunRecord
    state: RunState
    journal: Journal
    observer: Observer
    judging: set[str] = field(default_factory=set)  # nodes whose task is done with them
    judge_latency: Latency = field(default_factory=Latency)
    planner_latency: Latency = field(default_factory=Latency)
    _news: asyncio.Event = field(default_factory=asyncio.Event)
    _last_news: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self.tree, self.tasks = self.state.tree, self.state.tasks
        self.pool = Pool(self.paths)

    @property
    def refill_seconds(self) -> float:
        """From a task's report to its next ticket."""
        gaps = 4 * pacing.gap_seconds(len(self.tree.unfinished))
        return self.judge_latency.seconds + self.planner_latency.seconds + gaps

    @property
    def settings(self) -> Settings:
        return self.record.settings

    @property
    def may_change_course(self) -> bool:
        """A sub-experiment starts from the root."""
        root = self.tree.nodes.get(ROOT)
        return bool(
            self.settings.ideas.count and self.tree.budget_left and root and not root.forbidden
        )

    def conclusion(self, reason: str | None = None) -> Stop:
        """For a search that is over."""
        reason = reason or self.tree.closed
        ended = f"The search ended early: {reason}." if reason else ""
        if self.tree.leaders(1):
            return Stop("finished", ended, exit_code=0)
        lacking = "score" if self.tree.first_measured else "measurement"
        cause = f"No node has a {lacking}. {ended}".strip()
        return Stop("failed", cause, "`ari-hpc logs` shows what happened.")

    def log(self, *events: Event, tokens: Ledger | None = None) -> None:
        """On disk first, and only then acted on."""
        if tokens and tokens.root:
            events = (TokensSpent(tokens=tokens), *events)
        if not events:
            return
        self.journal.append(events)
        for event in events:
            self.state.apply(event)
            self.observer.on_event(event, self.state)
        self._last_news = time.monotonic()
        self._news.set()
        self._news = asyncio.Event()

    async def pause(self) -> None:
        """Until something has happened, or it is time to look at the disk again."""
        news = self._news
        await asyncio.sleep(pacing.gap_seconds(len(self.tree.unfinished)))
        with suppress(TimeoutError):
            async with asyncio.timeout(pacing.poll_seconds(time.monotonic() - self._last_news)):
                await news.wait()


Spawn = Callable[[Coroutine[Any, Any, None]], object]


@contextmanager
def opened(lease: Lease, observer: Observer) -> Iterator[Run]:
    paths, record = lease.paths, read_record(lease.paths)
    with closing(Journal(paths.journal, lease)) as journal:
        yield Run(paths, record, RunState.replay(paths, record), journal, observer)
