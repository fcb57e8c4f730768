"""A live run: what the coordinator's parts share, and the one way in which they change it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from ari_hpc.checkpoint.journal import Journal
from ari_hpc.checkpoint.lease import Lease
from ari_hpc.checkpoint.pool import Pool
from ari_hpc.checkpoint.reader import RunReader, read_run
from ari_hpc.checkpoint.record import ClusterLimits
from ari_hpc.checkpoint.state import RunState
from ari_hpc.clock import Clock
from ari_hpc.cluster import jobs, pacing
from ari_hpc.coordinator.event_log import log_event
from ari_hpc.domain.events import Ending, Event, TokensSpent
from ari_hpc.domain.report import Ledger
from ari_hpc.search.node import ROOT
from ari_hpc.settings.schema import Settings

T = TypeVar("T")
Spawn = Callable[[Coroutine[Any, Any, Any]], None]


class Observer(Protocol):
    def say(self, text: str) -> None: ...

    def on_event(self, event: Event, state: RunState) -> None: ...


@dataclass(frozen=True)
class Outcome:
    """How a run ends."""

    state: Ending
    cause: str = ""
    fix: str = ""
    exit_code: int = 1

    def __str__(self) -> str:
        return f"{self.cause}\n{self.fix}" if self.fix else self.cause


class Stop(Exception):
    """Raised by any part of the coordinator that finds that the run cannot go on."""

    def __init__(
        self, state: Literal["failed", "paused"], cause: str, fix: str = "", exit_code: int = 1
    ) -> None:
        self.outcome = Outcome(state, cause, fix, exit_code)


@dataclass
class Latency:
    """A moving average of how long a model call takes."""

    seconds: float = 0

    def add(self, seconds: float) -> None:
        self.seconds = 0.8 * self.seconds + 0.2 * seconds if self.seconds else seconds


class LiveRun:
    def __init__(
        self, stored: RunReader, journal: Journal, observer: Observer, clock: Clock
    ) -> None:
        self.paths, self.record, self.state = stored.paths, stored.record, stored.state
        self.tree, self.tasks, self.pool = self.state.tree, self.state.tasks, Pool(self.paths)
        self.observer, self.clock, self._journal = observer, clock, journal
        self.judging: set[str] = set()  # nodes that are handed in, and wait for the judge
        self.judge_latency, self.planner_latency = Latency(), Latency()
        self._next_event, self._last_event_at = asyncio.Event(), clock.monotonic()

    @property
    def settings(self) -> Settings:
        return self.record.settings

    @property
    def limits(self) -> ClusterLimits:
        return self.record.limits

    @property
    def width(self) -> int:
        return self.settings.bfts.max_parallel_nodes

    @property
    def refill_seconds(self) -> float:
        """The time from a task's report to its next ticket."""
        # It takes about four passes of the loop: to collect, to record, to plan and to offer.
        gaps = 4 * pacing.gap_seconds(len(self.tree.unfinished))
        return self.judge_latency.seconds + self.planner_latency.seconds + gaps

    @property
    def may_switch_ideas(self) -> bool:
        """A new idea starts from the root, so the user must not have forbidden that."""
        root = self.tree.nodes.get(ROOT)
        return bool(
            self.settings.ideas.count and self.tree.budget_left and root and not root.forbidden
        )

    def owns(self, job_name: str) -> bool:
        """Says whether that job holds tasks of this run."""
        return job_name.startswith(self.paths.job_prefix) and not jobs.is_head(job_name)

    def search_outcome(self, reason: str | None = None) -> Outcome:
        """A search that is over has succeeded if any node can be ranked."""
        reason = reason or self.tree.closed
        ended = f"The search ended early: {reason}." if reason else ""
        if self.tree.leaders(1):
            return Outcome("finished", ended, exit_code=0)
        lacking = "score" if self.tree.first_measured else "measurement"
        cause = f"No node has a {lacking}. {ended}".strip()
        return Outcome("failed", cause, "`ari-hpc logs` shows what happened.")

    def commit(self, *events: Event, tokens: Ledger | None = None) -> None:
        """Writes events to the journal, and only then applies them to the state."""
        if tokens and tokens != Ledger():
            events = (TokensSpent(tokens=tokens), *events)
        if not events:
            return
        for event in events:
            event.at = self.clock.now()
        self._journal.append(events)
        for event in events:
            self.state.apply(event)
            log_event(event)
            self.observer.on_event(event, self.state)
        self._last_event_at = self.clock.monotonic()
        self._next_event.set()
        self._next_event = asyncio.Event()

    async def wait_for_event(self) -> None:
        """Waits for the next commit, or until it is time to look at the shared disk again."""
        next_event = self._next_event
        await asyncio.sleep(pacing.gap_seconds(len(self.tree.unfinished)))
        quiet_for = self.clock.monotonic() - self._last_event_at
        with suppress(TimeoutError):
            async with asyncio.timeout(self.clock.poll_seconds(quiet_for)):
                await next_event.wait()


@contextmanager
def open_live_run(
    lease: Lease, observer: Observer, clock: Clock | None = None
) -> Iterator[LiveRun]:
    with closing(Journal(lease.paths.journal, lease)) as journal:
        yield LiveRun(read_run(lease.paths), journal, observer, clock or Clock())


@asynccontextmanager
async def background_tasks() -> AsyncIterator[Spawn]:
    """What still runs at the end of the block is cancelled. The first error is raised as it is."""
    running: set[asyncio.Task[Any]] = set()

    def spawn(coroutine: Coroutine[Any, Any, Any]) -> None:
        running.add(task := group.create_task(coroutine))
        task.add_done_callback(running.discard)

    try:
        async with asyncio.TaskGroup() as group:
            yield spawn
            for task in running:
                task.cancel()
    except ExceptionGroup as errors:
        first = errors.exceptions[0]
        raise first from first.__cause__


async def first_result(*coroutines: Coroutine[Any, Any, T]) -> T:
    """Runs them side by side until one ends. No error in cancelling the others changes that."""
    tasks = [*map(asyncio.create_task, coroutines)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task in done).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
