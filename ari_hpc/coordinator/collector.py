"""Follows each claimed ticket to its end: a result, another attempt, or a stop of the run."""

from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.pool import ClaimedTicket
from ari_hpc.checkpoint.sources import known_outputs, read_report, source_hashes
from ari_hpc.checkpoint.state import DISMISSED
from ari_hpc.checkpoint.trace import Trace
from ari_hpc.coordinator.results import ResultRecorder
from ari_hpc.coordinator.run import LiveRun, Spawn, Stop
from ari_hpc.coordinator.tickets import brief
from ari_hpc.domain.events import ConfirmationFinished, WorkClaimed, WorkRetried
from ari_hpc.domain.report import (
    SCORE,
    Confirmation,
    Failure,
    FilesChanged,
    Interruption,
    Ledger,
    NodeReport,
    SourceFile,
    timestamp,
)
from ari_hpc.llm.server import Server
from ari_hpc.logs import problems_in
from ari_hpc.search.node import ROOT, Node, Work
from ari_hpc.text import encodable

File = TypeVar("File", bound=BaseModel)

MAX_LOST_IN_A_ROW = 2  # more, and it is not the nodes that are at fault


class ResultCollector:
    def __init__(self, run: LiveRun, server: Server, spawn: Spawn) -> None:
        self.run, self.recorder, self.spawn = run, ResultRecorder(run, server), spawn
        self._awaited_since: dict[ClaimedTicket, float] = {}
        self._lost_in_a_row = 0
        self._handed_in_before_start = set(run.pool.handed_in())

    def recover(self) -> None:
        """Completes what the last coordinator was killed in the middle of."""
        run = self.run
        claims = {*run.pool.claims(), *run.pool.handed_in()}
        for name in atomic.names_in(run.paths.attempts):
            claim = ClaimedTicket.named(name)
            node = run.tree.nodes.get(claim.id)
            is_chosen = (
                node and node.result and (node.attempt, node.task) == (claim.attempt, claim.task)
            )
            if is_chosen and not run.paths.node(claim.id).path.exists():
                self.recorder.promote(claim)
        for work in list(run.tree.unfinished.values()):
            if work.task and ClaimedTicket(work.id, work.attempt, work.task) not in claims:
                run.commit(WorkRetried(id=work.id, cause="Its ticket is gone.", counted=False))

    def collect(self) -> None:
        claimed = self.run.pool.claims()
        handed_in = set(self.run.pool.handed_in())
        for claim in dict.fromkeys([*claimed, *sorted(handed_in, key=str)]):
            self._follow(claim, is_handed_in=claim in handed_in)

    def _follow(self, claim: ClaimedTicket, *, is_handed_in: bool) -> None:
        run = self.run
        task = run.tasks.all.get(claim.task)
        is_over = is_handed_in or task is None or task.ended_at is not None
        work = run.tree.unfinished.get(claim.id)
        if work is None or work.attempt != claim.attempt or work.task not in (None, claim.task):
            if is_over:
                self._discard(claim)  # it is left from an attempt that was given up
            return
        if work.task is None:
            run.commit(WorkClaimed(id=claim.id, task=claim.task))
        if is_over and claim.id not in run.judging:
            self._conclude(claim, work)

    def _conclude(self, claim: ClaimedTicket, work: Work) -> None:
        run, folder = self.run, self.run.paths.attempt(claim.name)
        if report := _read(NodeReport, folder.report):
            self._lost_in_a_row = 0
            self._accept(claim, report)
        elif confirmation := _read(Confirmation, folder.confirmation):
            self.recorder.accept_confirmation(claim, confirmation)
            self._discard(claim)
        elif interruption := _read(Interruption, folder.interruption):
            self._handle_interruption(claim, work, interruption)
        elif self._has_waited_for_files(claim):
            tail, tokens = problems_in(run.paths.log(claim.task)), Trace(folder.trace).tokens()
            cause = (
                f"Its task left no report ({self._end_state(claim) or 'ended'}).\n{tail}".strip()
            )
            self._handle_interruption(
                claim, work, Interruption(by="signal", cause=cause, tokens=tokens)
            )

    def _accept(self, claim: ClaimedTicket, report: NodeReport) -> None:
        lacks_required_baseline = self.run.settings.measure.relative and not report.measurements
        if claim.id == ROOT and (
            lacks_required_baseline or report.failure not in (None, "constraint")
        ):
            said = report.cause or "There are none, and `measure.relative` needs a baseline."
            # Not a finished node: with other settings, `resume` may yet measure it.
            self._retry(claim, Interruption(by="machine", cause=said), counted=False)
            raise Stop(
                "failed",
                f"The starting files cannot be measured. {said}",
                "Fix start/ or the evaluator and run again. If software is missing in the sandbox, "
                "see `sandbox.environment` and `sandbox.binds`.",
                exit_code=2,
            )
        self._awaited_since.pop(claim, None)
        self.run.judging.add(claim.id)
        self.spawn(self.recorder.accept(claim, report))

    def _has_waited_for_files(self, claim: ClaimedTicket) -> bool:
        """What a task wrote may show up here well after the task has gone."""
        if self.run.record.backend == "local":
            return True
        task = self.run.tasks.all.get(claim.task)
        now = self.run.clock.now()
        since = self._awaited_since.setdefault(claim, (task and task.ended_at) or now)
        return now - since >= self.run.settings.slurm.file_delay

    def _end_state(self, claim: ClaimedTicket) -> str:
        task = self.run.tasks.all.get(claim.task)
        return task.end_state if task else ""

    def _handle_interruption(
        self, claim: ClaimedTicket, work: Work, interruption: Interruption
    ) -> None:
        end_state, cause = self._end_state(claim), interruption.cause
        counted = interruption.by in ("request", "machine", "signal") and end_state != DISMISSED
        if end_state == "OUT_OF_MEMORY" and claim.id != ROOT:
            self._give_up(claim, work, "memory", "Its task ran out of memory.", interruption.tokens)
        elif counted and work.failed_attempts + 1 >= self.run.settings.bfts.max_attempts:
            self._lost_in_a_row += 1
            if claim.id == ROOT or self._lost_in_a_row > MAX_LOST_IN_A_ROW:
                self._retry(claim, interruption, counted=False)
                raise Stop("paused", f"{claim.id} was lost again and again. {cause}")
            self._give_up(
                claim, work, "lost", f"Lost {work.attempt} times. {cause}", interruption.tokens
            )
        else:
            self._retry(claim, interruption, counted=counted)
            is_outdated = claim in self._handed_in_before_start or end_state == DISMISSED
            if interruption.by in ("model", "disk", "changed") and not is_outdated:
                raise Stop("paused", cause)

    def _retry(self, claim: ClaimedTicket, interruption: Interruption, *, counted: bool) -> None:
        seconds = interruption.seconds if interruption.by == "task_time" else 0
        retried = WorkRetried(
            id=claim.id,
            cause=interruption.cause,
            counted=counted,
            tokens=interruption.tokens.total,
            seconds=seconds,
        )
        self.run.commit(retried, tokens=interruption.tokens)
        self._discard(claim)

    def _give_up(
        self, claim: ClaimedTicket, work: Work, failure: Failure, cause: str, tokens: Ledger
    ) -> None:
        """The node fails with its parent's files, from which its `debug` child will start."""
        run, folder = self.run, self.run.paths.attempt(claim.name)
        if not isinstance(work, Node):
            run.commit(ConfirmationFinished(id=claim.id, confirmation=None))
            self._discard(claim)
            return
        parent = read_report(run.paths, work.parent_id or ROOT)
        inherited = run.paths.node(parent.node_id).work
        hashes = source_hashes(run.paths, parent, inherited)
        entries = folders.walk_if_there(inherited)
        folders.remove(folder.work)
        sources = [e for e in entries if e.kind == "folder" or encodable(e.path) in hashes]
        folders.share(sources, inherited, folder.work)
        unchanged = [SourceFile(path=name, sha256=sha) for name, sha in hashes.items()]
        report = NodeReport(
            **dict(brief(run.tree, work)),
            status="failed",
            failure=failure,
            cause=cause,
            metrics={SCORE: 0.0},
            files_changed=FilesChanged(inherited_unchanged=unchanged),
            outputs=known_outputs(read_report(run.paths, ROOT), parent),
            started_at=timestamp(),
            tokens=tokens,
        )
        atomic.write_model(folder.report, report)
        self._accept(claim, report)

    def _discard(self, claim: ClaimedTicket) -> None:
        self._awaited_since.pop(claim, None)
        paths, folder = self.run.paths, self.run.paths.attempt(claim.name)
        if folder.trace.exists():
            with suppress(OSError):  # on a full disk, room comes first
                paths.lost.mkdir(exist_ok=True)
                folder.trace.rename(paths.lost_trace(claim.name))
        folders.remove(folder.path)
        self.run.pool.discard(claim)


def _read(kind: type[File], file: Path) -> File | None:
    """Returns None if the file is not there yet, or not whole."""
    try:
        return kind.model_validate_json(file.read_bytes())
    except (OSError, ValidationError):
        return None
