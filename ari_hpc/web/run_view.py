"""A run, its nodes and its grade as the page shows them."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.reader import RunReader
from ari_hpc.checkpoint.state import RunState
from ari_hpc.checkpoint.trace import Trace
from ari_hpc.domain.events import Event
from ari_hpc.errors import AriError
from ari_hpc.memory.records import read_records
from ari_hpc.ors.reproduction import Reproduction
from ari_hpc.search.node import Node
from ari_hpc.text import cut_middle, one_line, printable
from ari_hpc.views import wording
from ari_hpc.views.status import status_of, usage_of
from ari_hpc.views.timeline import Timeline, score_of
from ari_hpc.views.wording import report_rows, trace_steps

_SHOWN_APART = ("Node", "Task", "Measured", "Scores", "Repeats")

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
        self.paths, self.run, self.timeline = paths, RunReader(paths), Timeline()
        self._nodes, self._spans = Table(), Table()
        self._forbidden: list[str] = []
        self._edition, self._version, self._tabled = secrets.token_hex(4), 0, -1
        self.run.on_event = self._note

    def _note(self, event: Event, state: RunState) -> None:
        self.timeline.note(event, state)
        self._version += 1

    def summary(self) -> Json:
        status = status_of(self.run)
        return {
            "id": status.run_id,
            "state": status.state,
            "goal": one_line(self.run.record.experiment.text, 140),
            "nodes": f"{self.run.tree.finished_count} of {status.budget}",
            "best": wording.numbers(status.best.metrics, status.metric) if status.best else "",
        }

    def overview(self, seen: str = "") -> Json:
        """A page that says what it has `seen` gets only what has changed since."""
        status, record, state = status_of(self.run), self.run.record, self.run.state
        edition, _, number = seen.partition("-")
        since = int(number) if edition == self._edition and number.isdecimal() else -1
        self._fill_tables()
        idea_state, limits, paper = state.tree.idea_state, record.limits, self.paths.paper
        score_name = status.metric or "the judge's score"
        if status.metric and record.settings.measure.relative:
            score_name += " ÷ baseline"
        return {
            "seen": f"{self._edition}-{self._version}",
            "is_whole": since < 0,
            "now": time.time() if status.has_jobs else state.last_event_at,
            "status": status,
            "rows": wording.status_rows(status),
            "goal": record.experiment.text,
            "score_name": score_name,
            "less_is_better": bool(status.metric) and status.goal == "minimize",
            "usage": usage_of(record, state),
            "forbidden": self._forbidden,
            "quota": {"tasks": limits.max_tasks, "set_by": limits.max_tasks_set_by},
            "paper": {
                "is_current": state.has_current_paper,
                "saved_at": [f.stat().st_mtime for f in (paper.markdown, paper.pdf) if f.exists()],
            },
            "hints": state.tree.hints,
            "ideas": idea_state.ideas,
            "pursued": [*idea_state.generations],
            "nodes": self._nodes.since(since),
            "spans": self._spans.since(since),
        }

    def _fill_tables(self) -> None:
        if self._tabled != self._version:
            self._tabled, nodes = self._version, self.run.tree.nodes
            self._nodes.update(self._version, {name: self._row(n) for name, n in nodes.items()})
            self._forbidden = [name for name, node in nodes.items() if node.forbidden]
            spans = {
                str(number): (span.slot, span.kind, span.start, span.end, span.work)
                for number, span in enumerate(self.timeline.spans)
            }
            self._spans.update(self._version, spans)

    def _row(self, node: Node) -> Row:
        """site/source.js names the columns."""
        cost, score = self.timeline.costs.get(node.id), score_of(node, self.run.record.experiment)
        spent = (round(cost.seconds, 2), cost.tokens, round(cost.core_hours, 6)) if cost else ()
        return (
            node.parent_id,
            self.run.tree.kind_of(node),
            node.label,
            score,
            node.idea,
            *spent,
        )


def node_view(run: RunReader, name: str, room: int = 400_000) -> Json:
    """Its trace and its diff each get `room` characters."""
    tree, node = run.tree, run.node(name)
    folder, again = run.folder(node), tree.confirmation and tree.confirmation.of(node.id)
    steps = [*trace_steps(Trace(folder.trace))]
    view = {
        "id": node.id,
        "parent": node.parent_id,
        "label": node.label,
        "kind": tree.kind_of(node),
        "forbidden": node.forbidden,
        "direction": node.direction,
        "trace": [(who, _shown(text, room // len(steps))) for who, text in steps],
        "memory": [(r.kind, r.source, _shown(r.text, 4000)) for r in read_records(folder.memory)],
        "confirmation": again,
    }
    if not (node.result and folder.report.exists()):
        return view
    report = run.report(node)
    return view | {
        "facts": report_rows(report, folder, leaving_out=_SHOWN_APART),
        "measurements": report.measurements,
        "repeats": report.repeats,
        "scores": report.axis_scores,
        "diff": _shown(run.diff(node.parent_id, node), room),
    }


def diff_view(run: RunReader, base: str, other: str) -> Json:
    return {"diff": _shown(run.diff(run.finished_node(base).id, run.finished_node(other)), 400_000)}


def _shown(text: str, room: int) -> str:
    return printable(cut_middle(text, room))


def grade_view(paths: PathManager) -> Json | None:
    folder = paths.ors
    if not folder.grade.exists():
        return None
    from ari_hpc.ors.grade import Grade
    from ari_hpc.ors.rubric import read_rubric

    grade, ran = Grade.model_validate_json(folder.grade.read_bytes()), folder.reproduction
    return {
        "summary": grade.summary,
        "grade": grade,
        "tree": read_rubric(folder.graded),
        "reproduction": ran.exists() and Reproduction.model_validate_json(ran.read_bytes()),
    }
