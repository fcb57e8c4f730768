"""How a run stands and what it has spent, as anyone can tell from its checkpoint."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.reader import RunReader
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.sources import read_report
from ari_hpc.checkpoint.state import RunState
from ari_hpc.domain.events import Ending, Stage
from ari_hpc.domain.report import Estimate, Ledger, Value
from ari_hpc.search import confirming
from ari_hpc.search.evidence import ClaimStatus
from ari_hpc.search.node import ROOT, Node
from ari_scheduler.output import explain_reason

State = Literal["queued", "running", "interrupted"] | Ending


class NodeSummary(BaseModel):
    node_id: str
    metrics: dict[str, bool | Value]  # from the confirmation, once there is one
    intervals: dict[str, Estimate]
    code: str


class Status(BaseModel):
    run_id: str
    checkpoint: str
    state: State
    reason: str
    has_coordinator: bool
    backend: str
    metric: str | None
    goal: str | None
    self_measured: bool
    measured_in_process: bool  # the evaluator loaded the best node's code
    is_comparable: bool  # the best node is measured as the baseline was
    left_out: list[str]  # secrets and earlier runs
    budget: int
    nodes: dict[str, int]
    tasks: dict[str, int]
    waiting: dict[str, int]  # queued tasks, by why they wait
    tokens: Ledger
    baseline: NodeSummary | None
    best: NodeSummary | None
    gain: Estimate | None
    verdict: confirming.Verdict | None
    ideas: list[str]  # the titles of those pursued, in order
    claims: list[ClaimStatus]
    stage: Stage | None  # the last that has finished after the search
    paper: str | None
    ear_digest: str | None
    reproduction: str | None  # in words; ors/ has the details
    grade: str | None

    @property
    def is_under_way(self) -> bool:
        return self.state == "queued" or self.has_coordinator

    @property
    def has_jobs(self) -> bool:
        return self.is_under_way or any(self.tasks.values())


def read_status(paths: PathManager) -> Status:
    return status_of(RunReader(paths))


def status_of(reader: RunReader) -> Status:
    """Brings the reader up to date, and says how the run stands."""
    state, reason = reader.activity() or _ending(reader.state)
    paths, record, run = reader.paths, reader.record, reader.state
    has_coordinator = state == "running"
    if has_coordinator and run.paused:
        state, reason = "paused", "By `steer --pause`."
    tree = run.tree
    counts = Counter(node.status for node in tree.nodes.values())
    if not run.tasks.live:
        counts["pending"] += counts.pop("running", 0)
    queued = len(run.tasks.live) - len(run.tasks.running)
    best, confirmation = confirming.best_node(tree), tree.confirmation
    return Status(
        run_id=paths.run_id,
        checkpoint=str(paths.root),
        state=state,
        reason=reason,
        has_coordinator=has_coordinator,
        backend=record.backend,
        metric=record.experiment.metric,
        goal=record.experiment.goal,
        self_measured=record.experiment.self_measured,
        measured_in_process=bool(best and best.result and best.result.in_process),
        is_comparable=best is None or best.measured_as == ROOT,
        left_out=record.left_out,
        budget=record.settings.bfts.max_total_nodes,
        nodes={name: counts[name] for name in ("pending", "running", "success", "failed")},
        tasks={
            "queued": queued,
            "running": len(run.tasks.running),
        },
        waiting={explain_reason(why): count for why, count in run.tasks.reasons.items() if queued},
        tokens=run.tokens,
        baseline=_summary(paths, run, tree.baseline),
        best=_summary(paths, run, best),
        gain=confirmation.gain if confirmation else None,
        verdict=confirming.verdict(tree),
        ideas=[tree.idea_state.ideas[number].title for number in tree.idea_state.generations],
        claims=tree.evidence.statuses(),
        stage=run.stage,
        paper=str(paths.paper.pdf) if paths.paper.pdf.exists() else None,
        ear_digest=run.ear_digest,
        reproduction=run.stage_notes.get("reproduction"),
        grade=run.stage_notes.get("ors"),
    )


def _ending(run: RunState) -> tuple[State, str]:
    if run.ending:
        return run.ending.state, run.ending.reason
    return "interrupted", "Its coordinator is gone."


def _summary(paths: PathManager, run: RunState, node: Node | None) -> NodeSummary | None:
    if node is None or node.result is None:
        return None
    try:
        metrics = read_report(paths, node.id).metrics
    except FileNotFoundError:  # its folder is about to be renamed
        metrics = {**node.result.metrics}
    contender = run.tree.confirmation and run.tree.confirmation.of(node.id)
    intervals = contender.estimates if contender else {}
    return NodeSummary(
        node_id=node.id,
        metrics=metrics | {name: estimate.mean for name, estimate in intervals.items()},
        intervals=intervals,
        code=str(paths.node(node.id).work),
    )


@dataclass(frozen=True)
class Use:
    spent: float
    budget: float | None


def usage_of(record: RunRecord, state: RunState) -> dict[str, Use]:
    budget, tasks, now = record.settings.budget, state.tasks, time.time()
    live_gpu_seconds = sum(task.seconds_by(now) * task.request.gpus for task in tasks.live.values())
    core_seconds = state.core_seconds + tasks.core_seconds_by(now)
    return {
        "nodes": Use(state.tree.finished_count, record.settings.bfts.max_total_nodes),
        "tokens": Use(state.tokens.total, budget.tokens),
        "core_hours": Use(core_seconds / 3600, budget.core_hours),
        "gpu_hours": Use((tasks.gpu_seconds + live_gpu_seconds) / 3600, budget.gpu_hours),
        "wall_seconds": Use(state.wall_seconds, budget.wall),
        "disk_bytes": Use(state.stored_bytes, budget.disk),
    }
