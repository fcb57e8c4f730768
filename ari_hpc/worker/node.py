"""One attempt at a node: its parent's files, its loop, its measurement, its report."""

import asyncio
import math
import socket
import statistics
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.excerpt import excerpt
from ari_hpc.checkpoint.paths import NodeFolder
from ari_hpc.checkpoint.pool import Claim
from ari_hpc.checkpoint.report import STERILE, NodeReport, Repeat, timestamp
from ari_hpc.checkpoint.tickets import NodeTicket
from ari_hpc.checkpoint.trace import Trace
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.errors import AriError
from ari_hpc.harness.readings import MeasurementFailed
from ari_hpc.harness.series import Series
from ari_hpc.harness.snapshot import Snapshot
from ari_hpc.harness.sub_jobs import jobs_mount
from ari_hpc.harness.workbench import MAX_RESULT_CHARACTERS, Workbench
from ari_hpc.llm import prompts
from ari_hpc.llm.faults import AllowanceSpent
from ari_hpc.llm.model import Model
from ari_hpc.llm.reply import Json
from ari_hpc.search import estimates
from ari_hpc.search.node import ROOT
from ari_hpc.settings.units import format_duration
from ari_hpc.text import encodable
from ari_hpc.worker import hardware
from ari_hpc.worker.history import History
from ari_hpc.worker.machine import machine_kind
from ari_hpc.worker.publish import Publication
from ari_hpc.worker.react import ReactLoop
from ari_hpc.worker.rewrite import rewrite
from ari_hpc.worker.station import Station
from ari_hpc.worker.tools import tools_for

SHOWN_TO_REACT = 3000  # characters of files; it can read the rest itself


@dataclass
class NodeAttempt:
    station: Station
    ticket: NodeTicket
    claim: Claim
    ledger: Ledger
    began: float = field(default_factory=time.monotonic)

    async def run(self) -> None:
        brief, station = self.ticket.brief, self.station
        report = self._blank_report()
        parent_report = await station.report_of(brief.parent_id) if brief.parent_id else None
        parent = await station.files_of(parent_report)
        async with station.allocation.folder() as scratch:
            series = self._series(scratch, parent, parent_report)
            given = await asyncio.to_thread(self._fill, series, parent)
            try:
                in_time = brief.parent_id is None or await self._work(series, given, report)
                async with station.allocation.alone():
                    await series.look()
                    self._check_loop(series, given, report, in_time)
                    if brief.parent_id or series.instrument.can_measure(series.files):
                        await self._measure(series, given, report)
            except MeasurementFailed as failed:
                report.fail(failed.failure, failed.cause)
            await station.check_conditions()
            self._complete(report, series)
            publication = Publication(self.folder, report, series)
            await asyncio.to_thread(publication.publish, self.ticket.bytes)

    def _series(self, scratch: Path, parent: Snapshot, parent_report: NodeReport | None) -> Series:
        station = self.station
        instrument = station.instrument(self.ticket.brief.node_id, self.ticket.ancestors)
        if self.ticket.repeats > 1 and station.identity.executor == "local":
            # A metric that varies may be a time, which a sibling's measurement would spoil.
            instrument = replace(instrument, turns_of=station.paths.run_id)
        outputs = station.outputs_after(parent_report)
        baseline = station.baseline_hashes if parent_report else None
        return Series(instrument, scratch / "work", outputs, scratch / "kept", parent, baseline)

    def _fill(self, series: Series, parent: Snapshot) -> Snapshot:
        """Gives it its parent's sources, and the state as its parent's measurement left it."""
        folders.copy(parent.sources, parent.folder, series.work)
        parent_id, result = self.ticket.brief.parent_id, self.ticket.parent_result
        if not (self.station.record.experiment.state and parent_id and result) or result.failure:
            return parent
        left = self.station.paths.node(parent_id)
        state = [
            entry
            for entry in folders.walk_if_there(left.measured)
            if entry.kind == "file" and series.outputs.is_state(entry.path)
            if left.measured / entry.path not in (left.measurements, left.programs_measurements)
        ]
        folders.copy_over(state, left.measured, series.work)
        return Snapshot.of(series.work, series.outputs)

    def _complete(self, report: NodeReport, series: Series) -> None:
        report.repeats, report.measured_in_process = series.repeats, series.in_process
        report.files_changed = series.files.changes_since(series.parent)
        report.outputs = sorted(series.outputs.known | {*map(encodable, series.prober.found)})
        report.fixed_inputs = sorted(map(encodable, series.prober.fixed_inputs))
        report.undone = sorted(map(encodable, series.undone))
        report.core_seconds = (time.monotonic() - self.began) * self._cores

    @property
    def folder(self) -> NodeFolder:
        return self.station.paths.attempt(self.claim.name)

    @property
    def _cores(self) -> float:
        return self.station.identity.cpus / self.station.record.settings.slurm.loops_per_task

    @property
    def _loop_seconds(self) -> float:
        """Leaves time for measuring in a task that is too short for all of a node's limits."""
        measuring = min(self.ticket.repeats * self.ticket.measure_seconds, self.station.seconds / 4)
        return min(
            self.station.record.settings.bfts.timeout_per_node, self.station.seconds - measuring
        )

    async def _work(self, series: Series, parent: Snapshot, report: NodeReport) -> bool:
        """False if the loop ran out of time."""
        record = self.station.record
        allowance = math.inf if self.ticket.tokens is None else self.ticket.tokens
        context = record.provision.context_tokens
        model = Model(self.station.server, "agent", self.ledger, context, allowance)
        trace = Trace(self.folder.trace)
        trace.add("task", self.ticket.brief.original_direction)
        try:
            async with asyncio.timeout(self._loop_seconds):
                if record.settings.agent.mode == "rewrite":
                    report.what_was_done = await rewrite(
                        model,
                        lambda room: self._prompt("rewrite", parent, room),
                        series.work,
                        list(parent.hashes),
                        trace,
                    )
                else:
                    report.what_was_done = await self._react(model, series, parent, trace)
        except AllowanceSpent as spent:
            report.what_was_done = spent.cause
        except TimeoutError:
            return False
        return True

    async def _react(self, model: Model, series: Series, parent: Snapshot, trace: Trace) -> str:
        settings, allocation = self.station.record.settings, self.station.allocation
        variables = {"ARI_CURRENT_NODE_ID": self.ticket.brief.node_id, "ARI_SEED": "1"}
        mounts = list(series.instrument.ancestors)
        if settings.slurm.sub_jobs:
            mounts.append(jobs_mount(self.station.paths, self.claim))
        async with allocation.sandbox(series.work, mounts, variables) as sandbox:
            bench = Workbench(
                allocation=allocation,
                sandbox=sandbox,
                series=series,
                command_seconds=settings.agent.command_timeout,
                measure_seconds=self.ticket.measure_seconds,
                max_characters=min(MAX_RESULT_CHARACTERS, model.context_tokens // 3),
            )
            history = History(self._prompt("react", parent, SHOWN_TO_REACT), model.context_tokens)
            async with tools_for(self.station, self.ticket, self.claim, bench) as toolbox:
                loop = ReactLoop(model, bench, history, trace, toolbox)
                warming = asyncio.create_task(bench.warm_up())
                try:
                    return await loop.run(settings.bfts.max_react_steps)
                finally:
                    await warming

    def _prompt(self, name: str, parent: Snapshot, room: int) -> list[Json]:
        record, ticket = self.station.record, self.ticket
        told = f"{ticket.brief.original_direction} {record.experiment.text} {record.experiment.run}"
        return prompts.messages(
            name,
            experiment=record.experiment,
            settings=record.settings,
            has_data=bool(record.data or record.settings.sandbox.data),
            brief=ticket.brief,
            hints=ticket.hints,
            idea=ticket.idea,
            contract=ticket.contract,
            inherited=[self._holding(*each) for each in ticket.inherited.items()],
            parent=ticket.parent_result,
            fixed_inputs=self.station.fixed_inputs,
            files=excerpt(parent.folder, parent.sources, room, told, whole=True),
        )

    def _holding(self, ancestor: str, names: list[str]) -> dict[str, object]:
        folder = self.station.paths.node(ancestor)
        files = (
            entry.path for entry in folders.walk_if_there(folder.measured) if entry.kind == "file"
        )
        others = [name for name in files if name != folder.measurements.name]
        return {"folder": f"/ancestors/{ancestor}", "names": names, "files": others}

    def _check_loop(
        self, series: Series, given: Snapshot, report: NodeReport, in_time: bool
    ) -> None:
        if report.parent_id and not series.files.differs_from(given):
            report.metrics[STERILE] = True
        if not in_time:
            limit = format_duration(round(self._loop_seconds, 1))
            raise MeasurementFailed("timeout", f"The node ran out of time, after {limit}.")
        if STERILE in report.metrics:
            series.repeats = []
            cause = f"No source file was changed. {series.left_out()}"
            raise MeasurementFailed("sterile", cause.strip())

    async def _measure(self, series: Series, given: Snapshot, report: NodeReport) -> None:
        ticket = self.ticket
        time_left = self.station.seconds - (time.monotonic() - self.began)
        await series.extend_to(
            ticket.repeats, min(ticket.measure_seconds, time_left / ticket.repeats)
        )
        self._check_loop(series, given, report, in_time=True)  # its change may have been an output
        report.metrics = {**estimates.means(series.repeats)}
        if metric := self.station.record.experiment.metric:
            report.baseline_on_host = await self._baseline_here(series, report.machine, metric)

    async def _baseline_here(self, series: Series, machine: str, metric: str) -> float | None:
        """None where results are ranked as they are."""
        station, ticket = self.station, self.ticket
        is_relative = station.record.settings.measure.relative
        if not is_relative:
            if ticket.roots_machine in ("", machine):
                return None
            if machine in ticket.baselines:
                return ticket.baselines[machine]
        if ticket.brief.parent_id is None:
            station.baseline = series.repeats
        try:
            station.baseline = station.baseline or await self._measure_baseline()
        except MeasurementFailed as failed:
            if is_relative:
                raise AriError(f"The baseline fails on this machine. {failed.cause}") from None
            return None
        return statistics.mean(estimates.samples(station.baseline, metric))

    async def _measure_baseline(self) -> list[Repeat]:
        station, ticket = self.station, self.ticket
        files = await station.files_of(await station.report_of(ROOT))
        instrument = station.instrument(ROOT, [])
        return [
            await instrument.measure(files, seed, ticket.measure_seconds)
            for seed in range(1, ticket.repeats + 1)
        ]

    def _blank_report(self) -> NodeReport:
        station = self.station
        return NodeReport(
            **dict(self.ticket.brief),
            status="success",
            self_measured=station.record.experiment.self_measured,
            started_at=timestamp(),
            executor=station.identity.executor,
            hostname=socket.gethostname(),
            slurm_job_id=station.identity.job_id or "",
            slurm_partition=station.identity.partition or "",
            conditions=station.conditions.summary if station.conditions else {},
            machine=machine_kind(station.record.settings.slurm, station.identity),
            cpu_info=hardware.cpu_info(),
            image_digest=station.record.provision.image_digest,
            tokens=self.ledger,
        )
