"""How a run stands, as anyone can tell from its checkpoint."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel

from ari_hpc.checkpoint.confirmation import Estimate
from ari_hpc.checkpoint.events import Ending, Stage
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.report import Value
from ari_hpc.checkpoint.sources import read_report
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.coordinator.dispatch import reasons
from ari_hpc.coordinator.state import RunState
from ari_hpc.operations.following import Follower
from ari_hpc.search import confirming
from ari_hpc.search.evidence import ClaimStatus
from ari_hpc.search.node import ROOT, Node

State = Literal["queued", "running", "interrupted"] | Ending


class Finding(BaseModel):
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
    baseline: Finding | None
    best: Finding | None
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
    return status_of(Follower(paths).caught_up())


def status_of(follower: Follower) -> Status:
    paths, record, run = follower.paths, follower.record, follower.state
    state, reason = follower.activity or _ending(run)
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
        waiting={reasons.explain(why): count for why, count in run.tasks.reasons.items() if queued},
        tokens=run.tokens,
        baseline=_finding(paths, run, tree.baseline),
        best=_finding(paths, run, best),
        gain=confirmation.gain if confirmation else None,
        verdict=confirming.verdict(tree),
        ideas=[tree.course.ideas[number].title for number in tree.course.depths],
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


def _finding(paths: PathManager, run: RunState, node: Node | None) -> Finding | None:
    if node is None or node.result is None:
        return None
    try:
        metrics = read_report(paths, node.id).metrics
    except FileNotFoundError:  # its folder is about to be renamed
        metrics = {**node.result.metrics}
    contender = run.tree.confirmation and run.tree.confirmation.of(node.id)
    intervals = contender.estimates if contender else {}
    return Finding(
        node_id=node.id,
        metrics=metrics | {name: estimate.mean for name, estimate in intervals.items()},
        intervals=intervals,
        code=str(paths.node(node.id).work),
    )
