"""The one reader of a run. Every command, page and API call gets its view of a run from here."""

import time
from collections.abc import Callable
from typing import Literal, Self

from ari_hpc.checkpoint.journal import JournalReader
from ari_hpc.checkpoint.lease import awaited_head, latest_lease
from ari_hpc.checkpoint.paths import NodeFolder, PathManager
from ari_hpc.checkpoint.pool import ClaimedTicket
from ari_hpc.checkpoint.record import read_record
from ari_hpc.checkpoint.sources import diff_since, read_report
from ari_hpc.checkpoint.state import RunState
from ari_hpc.checkpoint.trace import Trace
from ari_hpc.domain.events import Event
from ari_hpc.domain.report import NodeReport
from ari_hpc.errors import BadInput
from ari_hpc.search import confirming
from ari_hpc.search.node import ROOT, Node, node_id
from ari_hpc.text import log_tail

JUST_CREATED_SECONDS = 30

# What the coordinator is doing, and why.
Activity = tuple[Literal["queued", "running", "interrupted"], str]


class RunReader:
    """Holds a run's record and state. Each `refresh` reads only what the journal has gained."""

    def __init__(self, paths: PathManager) -> None:
        self.paths, self.record = paths, read_record(paths)
        self.state, self.journal = RunState.blank(self.record), JournalReader(paths.journal)
        self.tree = self.state.tree
        # It is given each event with the state just after it.
        self.on_event: Callable[[Event, RunState], None] = lambda event, state: None
        self._activity: Activity | None = None
        self._leaders_seen: object = None
        self._activity_holds_until = 0.0

    def refresh(self) -> Self:
        self.record = read_record(self.paths)
        self.tree.rules = self.record.settings.bfts
        for event in self.journal.new_events():
            self.state.apply(event)
            self.on_event(event, self.state)
        if minted := self.state.minted_elsewhere(self.paths):
            self.state.apply(minted)
        return self

    def activity(self) -> Activity | None:
        """Looks for a coordinator, and refreshes. With None, the journal says how the run ended.

        Looking may take a query of Slurm, so it is done no more often than the run's own.
        """
        lease = latest_lease(self.paths)
        leaders = lease, lease and lease.is_released, awaited_head(self.paths)
        if leaders != self._leaders_seen or time.monotonic() >= self._activity_holds_until:
            self._leaders_seen, self._activity = leaders, _activity(self.paths)
            if self.record.head == "job":
                self._activity_holds_until = time.monotonic() + self.record.poll_seconds
        # The journal comes second, or a run that ends in between would look as if it had crashed.
        self.refresh()
        return self._activity

    def node(self, name: str) -> Node:
        """Finds a node as users name it: by its id, by its number, or as `best` or `root`."""
        number, run_id = name.removeprefix("node_"), self.paths.run_id
        if name == "best":
            node = confirming.best_node(self.tree)
        elif number.isdecimal() and len(number) < 20:
            node = self.tree.nodes.get(node_id(int(number)))
        else:
            node = self.tree.nodes.get(ROOT) if name == "root" else None
        if node is None:
            fix = f"`ari-hpc list {run_id}` shows its nodes."
            raise BadInput(f"{run_id} has no node `{name}`.", fix)
        return node

    def finished_node(self, name: str) -> Node:
        node = self.node(name)
        if node.result is None:
            raise BadInput(
                f"{node.id} is still {node.status}.",
                f"`ari-hpc logs {self.paths.run_id} {node.id}` shows what it has done so far.",
            )
        return node

    def report(self, node: Node) -> NodeReport:
        """The stored report never changes, so what a confirmation found later is added here."""
        report = read_report(self.paths, node.id)
        if node.refuted and node.failure:
            report.fail(*node.failure)
        return report

    def diff(self, base_id: str | None, node: Node) -> str:
        work, report = self.paths.node(node.id).work, read_report(self.paths, node.id)
        return diff_since(self.paths, base_id, work, report)

    def folder(self, node: Node) -> NodeFolder:
        """Returns the folder of its attempt while a node runs, and its own afterwards."""
        if node.result is None and node.task:
            return self.paths.attempt(ClaimedTicket(node.id, node.attempt, node.task).name)
        return self.paths.node(node.id)

    def lost_traces(self, node: Node) -> dict[int, Trace]:
        """Returns the traces of its lost attempts, by the attempt's number."""
        files = self.paths.lost.glob(f"{node.id}@*.jsonl")
        found = {ClaimedTicket.named(file.stem).attempt: file for file in files}
        return {attempt: Trace(found[attempt]) for attempt in sorted(found)}


def read_run(paths: PathManager) -> RunReader:
    return RunReader(paths).refresh()


def _activity(paths: PathManager) -> Activity | None:
    lease = latest_lease(paths)
    if lease and lease.live_holder():
        return "running", ""
    head = awaited_head(paths)
    wait = head.why_it_waits() if head else None
    if lease != latest_lease(paths):
        return _activity(paths)
    if wait:
        return "queued", wait
    if head and head == awaited_head(paths):
        said = log_tail(paths.log(head.job.name))
        return "interrupted", f"The head job ended before it took over.\n{said}".strip()
    is_new = not lease and time.time() - paths.run_record.stat().st_mtime < JUST_CREATED_SECONDS
    return ("queued", "") if is_new else None
