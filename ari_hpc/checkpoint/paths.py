"""Where everything is in a checkpoint. No other module spells these names."""

import os
from dataclasses import dataclass
from pathlib import Path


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
    """In a checkpoint, or beside anybody's submission."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.mark = path / ".ari-ors"  # so that nobody's own folder is taken for one
        self.rubric = path / "rubric.json"
        self.rubric_audit = path / "rubric_audit.json"
        self.rubric_source = path / "rubric_source.txt"
        self.order = path / "order.json"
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
        self.scratch = root / "scratch"
        self.pool = root / "pool"
        self.pending = self.pool / "pending"
        self.claimed = self.pool / "claimed"
        self.done = self.pool / "done"
        self.seats = self.pool / "seats"
        self.left = self.pool / "left"
        self.knocks = self.pool / "knocks"
        self.requests = self.pool / "requests"
        self.web_turns = self.pool / "web"
        self.notice = self.pool / "notice.json"

    @staticmethod
    def checkpoints(workspace: Path) -> Path:
        return workspace / "checkpoints"

    @staticmethod
    def images(workspace: Path) -> Path:
        return workspace / "images"

    @property
    def run_id(self) -> str:
        return self.root.name

    def node(self, node_id: str) -> NodeFolder:
        return NodeFolder(self.nodes / node_id)

    def attempt(self, name: str) -> NodeFolder:
        return NodeFolder(self.attempts / name)

    def lost_trace(self, attempt_name: str) -> Path:
        return self.lost / f"{attempt_name}.jsonl"

    def log(self, task: str) -> Path:
        return self.logs / f"{task}.log"

    def make_folders(self) -> None:
        """Also for a copied checkpoint: git and some archivers drop empty folders."""
        pool = (self.pending, self.claimed, self.done, self.seats, self.left, self.knocks)
        under_way = (self.attempts, self.leases, self.steering, self.requests, *pool)
        for folder in (self.start, self.nodes, self.logs, *under_way):
            folder.mkdir(parents=True, exist_ok=True)


def is_checkpoint(folder: Path) -> bool:
    paths = PathManager(folder)
    return all(map(os.path.isfile, (paths.run_record, paths.experiment, paths.journal)))
