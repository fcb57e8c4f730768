"""Keeps a run's state up to date, by reading only what its journal has gained."""

import time
from collections.abc import Iterator
from typing import Literal

from ari_hpc.checkpoint.events import Event
from ari_hpc.checkpoint.journal import JournalReader
from ari_hpc.checkpoint.lease import latest_lease
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import read_record
from ari_hpc.coordinator.dispatch.head import awaited_head
from ari_hpc.coordinator.state import RunState
from ari_hpc.text import log_tail

JUST_CREATED_SECONDS = 30

Activity = tuple[Literal["queued", "running", "interrupted"], str]


class Follower:
    def __init__(self, paths: PathManager) -> None:
        self.paths, self.record = paths, read_record(paths)
        self.state, self.journal = RunState.blank(self.record), JournalReader(paths.journal)
        self.activity: Activity | None = None  # None if the journal tells how the run ended
        self._seen: object = None
        self._trusted_until = 0.0

    def news(self) -> Iterator[Event]:
        """Each event just after `state` has taken it in."""
        # Before the journal: a run that ends in between must not look as if it had crashed.
        self._look_for_coordinator()
        self.record = read_record(self.paths)
        self.state.tree.rules = self.record.settings.bfts
        for event in self.journal.new_events():
            self.state.apply(event)
            yield event
        if minted := self.state.minted_elsewhere(self.paths):
            self.state.apply(minted)

    def caught_up(self) -> "Follower":
        for _ in self.news():
            pass
        return self

    def _look_for_coordinator(self) -> None:
        """That may take a query of Slurm, so it is done no more often than the run's own."""
        lease, record = latest_lease(self.paths), self.record
        seen = lease, lease and lease.is_released, awaited_head(self.paths)
        if seen != self._seen or time.monotonic() >= self._trusted_until:
            pause = record.provision.fit.poll_seconds(record.settings)
            self._seen, self.activity = seen, _activity(self.paths)
            self._trusted_until = time.monotonic() + pause * (record.head == "job")


def _activity(paths: PathManager) -> Activity | None:
    lease = latest_lease(paths)
    if lease and lease.live_holder():
        return "running", ""
    head = awaited_head(paths)
    wait = head.why_it_waits(paths) if head else None
    if lease != latest_lease(paths):
        return _activity(paths)
    if wait:
        return "queued", wait
    if head and head == awaited_head(paths):
        said = log_tail(paths.log(head.job.name))
        return "interrupted", f"The head job ended before it took over.\n{said}".strip()
    is_new = not lease and time.time() - paths.run_record.stat().st_mtime < JUST_CREATED_SECONDS
    return ("queued", "") if is_new else None
