"""One attempt at a node: its parent's files, the model's work, its measurement, its report."""

import asyncio
import socket
import statistics
import time
from dataclasses import replace
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.pool import ClaimedTicket, NodeTicket
from ari_hpc.domain.report import STERILE, Ledger, NodeReport, Repeat, timestamp
from ari_hpc.errors import AriError
from ari_hpc.harness.allocation import cpu_info, machine_kind
from ari_hpc.harness.readings import MeasurementFailed
from ari_hpc.harness.series import MeasurementSeries
from ari_hpc.harness.snapshot import Snapshot
from ari_hpc.logs import log
from ari_hpc.search import estimates
from ari_hpc.search.node import ROOT
from ari_hpc.settings.fields import format_duration
from ari_hpc.text import encodable
from ari_hpc.worker.agent import NodeAgent
from ari_hpc.worker.context import WorkerContext
from ari_hpc.worker.store import NodeWriter


class NodeAttempt:
    def __init__(
        self, context: WorkerContext, ticket: NodeTicket, claim: ClaimedTicket, ledger: Ledger
    ) -> None:
        self.context, self.settings, self.ticket, self.claim = (
            context,
            context.settings,
            ticket,
            claim,
        )
        self.parent_id, self.ledger, self._began = ticket.brief.parent_id, ledger, time.monotonic()
        self.report = self._blank_report()

    async def run(self) -> None:
        """A node's life. The root has no parent and no model: its files are only measured."""
        context, report = self.context, self.report
        parent_report = await context.report_of(self.parent_id) if self.parent_id else None
        parent_files = await context.files_of(parent_report)
        async with context.allocation.folder() as scratch:
            # Copy the parent's files to this machine's scratch disk.
            series = self._new_series(scratch, parent_files, parent_report)
            starting_files = await asyncio.to_thread(self._copy_parents_files, series)
            try:
                # The model edits them, in a sandbox.
                in_time = await self._run_agent(series, starting_files) if self.parent_id else True
                # The harness measures them, in fresh sandboxes, with nothing else running.
                async with context.allocation.alone():
                    await series.refresh()
                    self._require_a_change(series, starting_files, in_time)
                    if self.parent_id or series.runner.can_measure(series.files):
                        await self._measure(series, starting_files)
            except MeasurementFailed as failed:
                report.fail(failed.failure, failed.cause)
            await context.check_conditions()
            # Store the files on the shared disk, and the report last.
            self._complete_report(series)
            writer = NodeWriter(context.paths.attempt(self.claim.name), report, series)
            await asyncio.to_thread(writer.write, self.ticket.bytes)

    def _new_series(
        self, scratch: Path, parent: Snapshot, parent_report: NodeReport | None
    ) -> MeasurementSeries:
        context = self.context
        runner = context.measurement_runner(self.claim.id, self.ticket.ancestors)
        if self.ticket.repeats > 1 and context.identity.executor == "local":
            # A metric that varies may be a time, which a sibling's measurement would spoil.
            runner = replace(runner, lock_name=context.paths.run_id)
        outputs = context.outputs_after(parent_report)
        baseline = context.baseline_hashes if parent_report else None
        return MeasurementSeries(
            runner, scratch / "work", outputs, scratch / "kept", parent, baseline
        )

    def _copy_parents_files(self, series: MeasurementSeries) -> Snapshot:
        """Copies the parent's sources, and the `state` as the parent's measurement left it."""
        parent, result = series.parent, self.ticket.parent_result
        folders.copy(parent.sources, parent.folder, series.work)
        if not (self.context.experiment.state and self.parent_id and result) or result.failure:
            return parent
        left = self.context.paths.node(self.parent_id)
        state = [
            entry
            for entry in folders.walk_if_there(left.measured)
            if entry.kind == "file" and series.outputs.is_state(entry.path)
            if left.measured / entry.path not in (left.measurements, left.programs_measurements)
        ]
        folders.copy_over(state, left.measured, series.work)
        return Snapshot.of(series.work, series.outputs)

    async def _run_agent(self, series: MeasurementSeries, starting_files: Snapshot) -> bool:
        """Returns False if the model ran out of time."""
        agent = NodeAgent(self.context, self.ticket, self.claim, series, starting_files)
        try:
            async with asyncio.timeout(self._agent_seconds):
                self.report.what_was_done = await agent.edit_files(self.ledger)
        except TimeoutError:
            return False
        return True

    @property
    def _agent_seconds(self) -> float:
        """Leaves time for measuring in a task that is too short for all of a node's limits."""
        task_seconds = self.context.seconds
        measuring = min(self.ticket.repeats * self.ticket.measure_seconds, task_seconds / 4)
        return min(self.settings.bfts.timeout_per_node, task_seconds - measuring)

    def _require_a_change(
        self, series: MeasurementSeries, starting_files: Snapshot, in_time: bool
    ) -> None:
        """Fails the node if the model ran out of time or changed no source file."""
        is_sterile = self.parent_id and not series.files.differs_from(starting_files)
        if is_sterile:
            self.report.metrics[STERILE] = True
        if not in_time:
            limit = format_duration(round(self._agent_seconds, 1))
            raise MeasurementFailed("timeout", f"The node ran out of time, after {limit}.")
        if is_sterile:
            series.repeats = []
            cause = f"No source file was changed. {series.left_out()}"
            raise MeasurementFailed("sterile", cause.strip())

    async def _measure(self, series: MeasurementSeries, starting_files: Snapshot) -> None:
        ticket, time_left = self.ticket, self.context.seconds - (time.monotonic() - self._began)
        log.info("%s is being measured.", self.claim.id)
        seconds_each = min(ticket.measure_seconds, time_left / ticket.repeats)
        await series.extend_to(ticket.repeats, seconds_each)
        # Measuring may have shown that its only change was to an output.
        self._require_a_change(series, starting_files, in_time=True)
        self.report.metrics = {**estimates.means(series.repeats)}
        if metric := self.context.experiment.metric:
            self.report.baseline_on_host = await self._baseline_here(series, metric)

    async def _baseline_here(self, series: MeasurementSeries, metric: str) -> float | None:
        """Returns the baseline's result on this kind of machine, if the ranking needs that."""
        context, ticket, machine = self.context, self.ticket, self.report.machine
        is_relative = self.settings.measure.relative
        if not is_relative:
            if ticket.roots_machine in ("", machine):
                return None
            if machine in ticket.baselines:
                return ticket.baselines[machine]
        if self.parent_id is None:
            context.baseline = series.repeats
        try:
            context.baseline = context.baseline or await self._measure_baseline()
        except MeasurementFailed as failed:
            if is_relative:
                raise AriError(f"The baseline fails on this machine. {failed.cause}") from None
            return None
        return statistics.mean(estimates.samples(context.baseline, metric))

    async def _measure_baseline(self) -> list[Repeat]:
        context, ticket = self.context, self.ticket
        files = await context.files_of(await context.report_of(ROOT))
        runner = context.measurement_runner(ROOT, [])
        return [
            await runner.measure(files, seed, ticket.measure_seconds)
            for seed in range(1, ticket.repeats + 1)
        ]

    def _complete_report(self, series: MeasurementSeries) -> None:
        report = self.report
        report.repeats, report.measured_in_process = series.repeats, series.in_process
        report.files_changed = series.files.changes_since(series.parent)
        report.outputs = sorted(series.outputs.known | {*map(encodable, series.prober.found)})
        report.fixed_inputs = sorted(map(encodable, series.prober.fixed_inputs))
        report.undone = sorted(map(encodable, series.undone))
        cores = self.context.identity.cpus / self.settings.slurm.loops_per_task
        report.core_seconds = (time.monotonic() - self._began) * cores

    def _blank_report(self) -> NodeReport:
        context = self.context
        return NodeReport(
            **dict(self.ticket.brief),
            status="success",
            self_measured=context.experiment.self_measured,
            started_at=timestamp(),
            executor=context.identity.executor,
            hostname=socket.gethostname(),
            slurm_job_id=context.identity.job_id or "",
            slurm_partition=context.identity.partition or "",
            conditions=context.conditions.summary if context.conditions else {},
            machine=machine_kind(self.settings.slurm, context.identity),
            cpu_info=cpu_info(),
            image_digest=context.record.provision.image_digest,
            tokens=self.ledger,
        )
