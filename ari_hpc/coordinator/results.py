"""Has a task's report judged, and records it as a finished node of the tree."""

import asyncio

from ari_hpc.agents.contract import MAX_NAMES_SHOWN
from ari_hpc.agents.judge import LLMEvaluator
from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.pool import ClaimedTicket
from ari_hpc.checkpoint.sources import file_diffs
from ari_hpc.coordinator import budgets
from ari_hpc.coordinator.clean_up import CleanUp
from ari_hpc.coordinator.run import LiveRun, Stop
from ari_hpc.domain.events import ConfirmationFinished, NodeFinished, Result
from ari_hpc.domain.report import LARGE_OUTPUT_BYTES, SCORE, STERILE, Confirmation, NodeReport
from ari_hpc.llm.model import Model
from ari_hpc.llm.server import Server
from ari_hpc.memory.records import consolidate
from ari_hpc.search import estimates
from ari_hpc.settings.experiment import Experiment
from ari_hpc.text import listing, one_line

MAX_UNSCORED = 3
MAX_METRICS_IN_JOURNAL = 20


class ResultRecorder:
    def __init__(self, run: LiveRun, server: Server) -> None:
        self.run, self.server = run, server
        self._unscored = 0
        self._clean_up = CleanUp(run)

    async def accept(self, claim: ClaimedTicket, report: NodeReport) -> None:
        """The judge is asked here and not in the task, which need not hold hardware for it."""
        run = self.run
        if report.status == "success" and report.repeats and not report.evaluator_reason:
            await self._judge(claim, report)
            await asyncio.to_thread(
                atomic.write_model, run.paths.attempt(claim.name).report, report
            )
        folder = run.paths.attempt(claim.name)
        await asyncio.to_thread(consolidate, folder, report, run.settings.memory.consolidate)
        result = result_of(report, run.record.experiment, run.tree.evidence.names)
        run.judging.discard(claim.id)
        run.commit(NodeFinished(id=claim.id, result=result), tokens=report.tokens)
        self.promote(claim)
        run.pool.discard(claim)
        self._clean_up.after(run.tree.nodes[claim.id])
        if report.status == "success" and report.repeats and run.tree.nodes[claim.id].merit is None:
            self._unscored += 1
            if self._unscored >= MAX_UNSCORED and not run.tree.leaders(1):
                fix = "Only the judge can rank these nodes. Set another `llm.judge_model`."
                raise Stop("paused", report.evaluator_reason, fix)

    def accept_confirmation(self, claim: ClaimedTicket, confirmation: Confirmation) -> None:
        run, remade = self.run, self.run.paths.attempt(claim.name).measured
        if confirmation.winner and remade.is_dir():
            measured = run.paths.node(confirmation.winner).measured
            gone = [e for e in folders.walk(remade) if not (measured / e.path).exists()]
            folders.share(gone, remade, measured)
        run.commit(ConfirmationFinished(id=claim.id, confirmation=confirmation))
        self._clean_up.after()

    def promote(self, claim: ClaimedTicket) -> None:
        atomic.take(self.run.paths.attempt(claim.name).path, self.run.paths.node(claim.id).path)
        self.run.paths.node(claim.id).notes.unlink(missing_ok=True)  # they are in its memory now

    async def _judge(self, claim: ClaimedTicket, report: NodeReport) -> None:
        run, began = self.run, self.run.clock.monotonic()
        # Against the last sound ancestor, so that a trick is not lost from view by being inherited.
        sound = [name for name in report.ancestor_ids if run.tree.nodes[name].status == "success"]
        base = run.tree.nodes[sound[-1]] if sound else None
        work = run.paths.attempt(claim.name).work
        diffs = await asyncio.to_thread(
            list, file_diffs(run.paths, base.id if base else None, work, report)
        )
        allowance = budgets.share(run.tree.nodes[claim.id].grant, 1 - budgets.PLANNER_SHARE)
        context = run.record.context_tokens
        model = Model(self.server, "judge", report.tokens, context, allowance)
        evaluator = LLMEvaluator(model, run.record, run.tree.idea_state.idea(report.idea))
        await evaluator.judge(report, diffs, base.result.metrics if base and base.result else {})
        run.judge_latency.add(run.clock.monotonic() - began)


def result_of(report: NodeReport, experiment: Experiment, wanted: frozenset[str]) -> Result:
    metric = experiment.metric
    is_measured = bool(report.measurements)
    numbers = {name: value for name, value in report.measurements.items() if type(value) is float}
    shown = {name: numbers[name] for name in list(numbers)[:MAX_METRICS_IN_JOURNAL]}
    if metric and is_measured:
        shown[metric] = estimates.as_number(report.measurements[metric])
    score = report.metrics.get(SCORE)
    return Result(
        failure=report.failure,
        cause=report.cause,
        sterile=STERILE in report.metrics,
        metrics=shown,
        names=[
            n for at, n in enumerate(report.measurements) if at < MAX_NAMES_SHOWN or n in wanted
        ],
        samples=estimates.samples(report.repeats, metric) if metric and is_measured else [],
        machine=report.machine,
        in_process=report.measured_in_process,
        changes_measurement=report.changes_measurement,
        remark=_remark(report),
        baseline_on_host=report.baseline_on_host,
        repeats_agree=estimates.agree(report.repeats, metric),
        scientific_score=score if isinstance(score, float) else None,
        summary=one_line(report.what_was_done, 400),
        hints=[*report.concerns, *report.next_steps_hints],
        large_outputs=[a.filename for a in report.artifacts if a.size > LARGE_OUTPUT_BYTES],
        stored_bytes=report.stored_bytes,
        seconds=report.seconds,
        measuring_seconds=max((repeat.seconds for repeat in report.repeats), default=0),
    )


def _remark(report: NodeReport) -> str:
    """Tells the user what has become of files in start/, where that may surprise them."""
    if report.parent_id:
        return ""
    sentences = []
    if stale := report.files_changed.deleted:
        sentences.append(
            f"Left out of start/ as outputs: {listing(stale)}. "
            "To start from such a file, list it under `state`."
        )
    if report.fixed_inputs:
        sentences.append(
            f"Kept as inputs that no node may change: {listing(report.fixed_inputs)}. "
            "They match `outputs`, or the commands rewrite them, but the baseline needs them."
        )
    return "\n".join(sentences)
