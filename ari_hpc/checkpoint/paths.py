"""Where the runs of a workspace are, and where everything is in a checkpoint.

No other module spells these names.
"""

import hashlib
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ari_hpc.checkpoint import atomic
from ari_hpc.errors import BadInput


@dataclass(frozen=True)
class NodeFolder:
    """A finished node, or an attempt at one."""

    path: Path

    @property
    def work(self) -> Path:
        return self.path / "work"

    @property
    def measured(self) -> Path:
        return self.path / "measured"

    @property
    def measurements(self) -> Path:
        return self.measured / "measurements.json"

    @property
    def programs_measurements(self) -> Path:
        """Where a program's own file of that name is kept."""
        return self.measured / "measurements.program.json"

    @property
    def trace(self) -> Path:
        return self.path / "trace.jsonl"

    @property
    def report(self) -> Path:
        return self.path / "node_report.json"

    @property
    def memory(self) -> Path:
        return self.path / "memory.jsonl"

    @property
    def notes(self) -> Path:
        """What its loop has added to its memory so far."""
        return self.path / "notes.jsonl"

    @property
    def interruption(self) -> Path:
        return self.path / "interruption.json"

    @property
    def confirmation(self) -> Path:
        return self.path / "confirmation.json"


class PaperFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.pdf = path / "paper.pdf"
        self.markdown = path / "paper.md"
        self.latex = path / "paper.tex"
        self.bibliography = path / "refs.bib"
        self.figures = path / "figures"
        self.gate = path / "gate.json"
        self.draft = path / "draft.md"
        self.review = path / "review.json"
        self.removed = path / "removed.json"
        self.science_data = path / "science_data.json"
        self.survey = path / "survey.json"
        self.related_work = path / "related_work.json"
        self.figure_list = path / "figures.json"
        self.written = path / "written.json"


class OrsFolder:
    """The results of grading, in a checkpoint or beside anybody's submission."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.mark = path / ".ari-ors"  # so that nobody's own folder is taken for one
        self.rubric = path / "rubric.json"
        self.rubric_audit = path / "rubric_audit.json"
        self.rubric_source = path / "rubric_source.txt"
        self.request = path / "order.json"
        self.reproduction = path / "reproduction.json"
        self.files = path / "reproduction"
        self.graded = path / "graded.json"
        self.grade = path / "grade.json"
        self.tree = path / "grade.txt"
        self.calls = path / "calls"
        self.logs = path / "logs"
        self.scratch = path / "scratch"


class PathManager:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.run_record = root / "run.json"
        self.experiment = root / "experiment.md"
        self.start = root / "start"
        self.evaluator = root / "evaluator"
        self.bibliography = root / "references.bib"
        self.conditions = root / "conditions.json"
        self.journal = root / "journal.jsonl"
        self.ideas = root / "idea.json"
        self.contract = root / "metric_contract.json"
        self.frozen_contract = root / "metric_contract.frozen"
        self.decisions = root / "lineage_decisions.jsonl"
        self.verified_context = root / "verified_context.json"
        self.report = root / "report.html"
        self.paper = PaperFolder(root / "paper")
        self.ear = root / "ear"
        self.ors = OrsFolder(root / "ors")
        self.calls = root / "calls"
        self.nodes = root / "nodes"
        self.attempts = root / "attempts"
        self.lost = root / "lost"
        self.leases = root / "leases"
        self.head_job = root / "head_job.json"
        self.relay = root / "relay.json"
        self.steering = root / "steering"
        self.sub_jobs = root / "sub_jobs"
        self.logs = root / "logs"
        self.coordinator_log = self.logs / "coordinator.log"
        self.scratch = root / "scratch"
        self.pool = root / "pool"
        self.pending = self.pool / "pending"
        self.claimed = self.pool / "claimed"
        self.done = self.pool / "done"
        self.slots = self.pool / "seats"
        self.exits = self.pool / "left"
        self.slot_requests = self.pool / "knocks"
        self.requests = self.pool / "requests"
        self.web_turns = self.pool / "web"
        self.pool_status = self.pool / "notice.json"

    @staticmethod
    def checkpoints(workspace: Path) -> Path:
        return workspace / "checkpoints"

    @staticmethod
    def images(workspace: Path) -> Path:
        return workspace / "images"

    @property
    def run_id(self) -> str:
        return self.root.name

    @cached_property
    def job_prefix(self) -> str:
        """It hashes the checkpoint's place, so a copy never takes over the original's jobs."""
        run_id = re.sub(r"[^A-Za-z0-9_-]", "x", self.run_id)
        return f"ari-{run_id}-{hashlib.sha256(bytes(self.root)).hexdigest()[:6]}-"

    def node(self, node_id: str) -> NodeFolder:
        return NodeFolder(self.nodes / node_id)

    def attempt(self, name: str) -> NodeFolder:
        return NodeFolder(self.attempts / name)

    def lost_trace(self, attempt_name: str) -> Path:
        return self.lost / f"{attempt_name}.jsonl"

    def log(self, task: str) -> Path:
        return self.logs / f"{task}.log"

    def make_folders(self) -> None:
        """A copied checkpoint needs this too: git and some archivers drop empty folders."""
        pool = (self.pending, self.claimed, self.done, self.slots, self.exits, self.slot_requests)
        under_way = (self.attempts, self.leases, self.steering, self.requests, *pool)
        for folder in (self.start, self.nodes, self.logs, *under_way):
            folder.mkdir(parents=True, exist_ok=True)


def is_checkpoint(folder: Path) -> bool:
    paths = PathManager(folder)
    return all(map(os.path.isfile, (paths.run_record, paths.experiment, paths.journal)))


def all_runs(workspace: Path) -> list[PathManager]:
    """Returns them oldest first."""
    parent = PathManager.checkpoints(workspace)
    names = sorted(atomic.names_in(parent)) if parent.is_dir() else []
    runs = [PathManager((parent / name).resolve()) for name in names]
    return [run for run in runs if run.run_record.is_file()]


def find_run(workspace: Path, run: str | None) -> PathManager:
    """`run` is a checkpoint's path, a run's id, a unique part of one, or None for the newest."""
    if run and PathManager(Path(run)).run_record.is_file():
        return PathManager(Path(run).resolve())
    runs = all_runs(workspace)
    if not runs:
        raise BadInput(
            f"There is no run in {PathManager.checkpoints(workspace)}.",
            "Start one with `ari-hpc run`, or name its folder with --workspace or ARI_WORKSPACE.",
        )
    if run is None:
        return runs[-1]
    matches = [each for each in runs if run == each.run_id] or [
        each for each in runs if run and run in each.run_id
    ]
    if not matches:
        raise BadInput(f"No run matches `{run}`.", "`ari-hpc list` shows them.")
    if len(matches) > 1:
        names = ", ".join(each.run_id for each in matches[-5:])
        raise BadInput(f"`{run}` matches {len(matches)} runs: {names}.", "Give more of the id.")
    return matches[0]
