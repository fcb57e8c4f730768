"""A run as a page shows it. A page that says what it has seen gets only what has changed."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.errors import AriError
from ari_hpc.operations import wording
from ari_hpc.operations.following import Follower
from ari_hpc.operations.history import History, score_of
from ari_hpc.operations.status import status_of
from ari_hpc.operations.usage import usage_of
from ari_hpc.search.node import Node
from ari_hpc.text import one_line

Json = dict[str, Any]
Row = tuple[object, ...]

UNREADABLE = (AriError, OSError, ValidationError)


@dataclass
class Table:
    """Remembers in which version each row last changed. A row that is gone becomes None."""

    rows: dict[str, tuple[int, Row | None]] = field(default_factory=dict)

    def update(self, version: int, rows: Mapping[str, Row]) -> None:
        for key in (*rows, *(self.rows.keys() - rows.keys())):
            if key not in self.rows or self.rows[key][1] != rows.get(key):
                self.rows[key] = version, rows.get(key)

    def since(self, version: int) -> dict[str, Row | None]:
        return {key: row for key, (changed, row) in self.rows.items() if changed > version}


class RunView:
    def __init__(self, paths: PathManager) -> None:
        self.paths, self.run, self.history = paths, Follower(paths), History()
        self._nodes, self._spans = Table(), Table()
        self._forbidden: list[str] = []
        self._edition, self._version, self._tabled = secrets.token_hex(4), 0, -1

    def refresh(self) -> "RunView":
        for event in self.run.news():
            self.history.note(event, self.run.state)
            self._version += 1
        return self

    def summary(self) -> Json:
        status = status_of(self.run)
        return {
            "id": status.run_id,
            "state": status.state,
            "goal": one_line(self.run.record.experiment.text, 140),
            "nodes": f"{self.run.state.tree.finished_count} of {status.budget}",
            "best": wording.numbers(status.best.metrics, status.metric) if status.best else "",
        }

    def overview(self, seen: str = "") -> Json:
        record, state, status = self.run.record, self.run.state, status_of(self.run)
        edition, _, number = seen.partition("-")
        since = int(number) if edition == self._edition and number.isdecimal() else -1
        self._fill_tables()
        course, fit, paper = state.tree.course, record.provision.fit, self.paths.paper
        is_relative = status.metric and record.settings.measure.relative
        return {
            "seen": f"{self._edition}-{self._version}",
            "is_whole": since < 0,
            "now": time.time() if status.has_jobs else state.last_event_at,
            "status": status,
            "rows": wording.status_rows(status),
            "goal": record.experiment.text,
            "score_name": (status.metric or "the judge's score")
            + " ÷ baseline" * bool(is_relative),
            "less_is_better": bool(status.metric) and status.goal == "minimize",
            "usage": usage_of(record, state),
            "forbidden": self._forbidden,
            "quota": {"tasks": fit.max_tasks, "set_by": fit.max_tasks_set_by},
            "paper": {
                "is_current": state.has_current_paper,
                "saved_at": [f.stat().st_mtime for f in (paper.markdown, paper.pdf) if f.exists()],
            },
            "hints": state.tree.hints,
            "ideas": course.ideas,
            "pursued": [*course.depths],
            "nodes": self._nodes.since(since),
            "spans": self._spans.since(since),
        }

    def _fill_tables(self) -> None:
        if self._tabled != self._version:
            self._tabled, nodes = self._version, self.run.state.tree.nodes
            self._nodes.update(self._version, {name: self._row(n) for name, n in nodes.items()})
            self._forbidden = [name for name, node in nodes.items() if node.forbidden]
            spans = {
                str(number): (span.slot, span.kind, span.start, span.end, span.work)
                for number, span in enumerate(self.history.spans)
            }
            self._spans.update(self._version, spans)

    def _row(self, node: Node) -> Row:
        """site/source.js names the columns."""
        cost, score = self.history.costs.get(node.id), score_of(node, self.run.record.experiment)
        spent = (round(cost.seconds, 2), cost.tokens, round(cost.core_hours, 6)) if cost else ()
        return (
            node.parent_id,
            self.run.state.tree.kind_of(node),
            node.label,
            score,
            node.idea,
            *spent,
        )
