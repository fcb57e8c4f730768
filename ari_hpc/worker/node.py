"""One attempt at a node: its parent's files, its loop, its measurement, its report."""

import asyncio
import math
import socket
import statistics
import time
from dataclasses import dataclass, field, replace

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
from ari_hpc.worker import hardware
from ari_hpc.worker.history import History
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
        parent = await station.files_of(brief.parent_id)
        async with station.allocation.folder() as scratch:
            instrument = station.instrument(brief.node_id, self.ticket.ancestors)
            if self.ticket.repeats > 1 and station.identity.executor == "local":
                # A metric that varies may be a time, which a sibling's measurement would spoil.
                instrument = replace(instrument, turns_of=station.paths.run_id)
            series = Series(instrument, scratch / "work", station.outputs, scratch / "kept")
            await asyncio.to_thread(folders.copy, parent.sources, parent.folder, series.work)
            files = parent
            try:
                in_time = brief.parent_id is None or await self._work(series, parent, report)
                async with station.allocation.alone():
                    files = await series.look()
                    report.files_changed = files.changes_since(parent)
                    self._check_loop(report, in_time)
                    if brief.parent_id or instrument.can_measure(files):
                        await self._measure(series, report)
            except MeasurementFailed as failed:
                report.fail(failed.failure, failed.cause)
                report.files_changed = files.changes_since(parent)
            report.repeats = series.repeats
            report.core_seconds = (time.monotonic() - self.began) * self._cores
            publication = Publication(self.folder, report, files, parent, series.kept)
            await asyncio.to_thread(publication.publish, self.ticket.bytes)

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
        variables = {"ARI_CURRENT_NODE_ID": self.ticket.brief.node_id}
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
            files=excerpt(parent.folder, parent.sources, room, told, whole=True),
        )

    def _holding(self, ancestor: str, names: list[str]) -> dict[str, object]:
        folder = self.station.paths.node(ancestor)
        files = (
            entry.path for entry in folders.walk_if_there(folder.measured) if entry.kind == "file"
        )
        others = [name for name in files if name != folder.measurements.name]
        return {"folder": f"/ancestors/{ancestor}", "names": names, "files": others}

    def _check_loop(self, report: NodeReport, in_time: bool) -> None:
        if report.parent_id and not report.files_changed.any:
            report.metrics[STERILE] = True
        if not in_time:
            limit = format_duration(round(self._loop_seconds, 1))
            raise MeasurementFailed("timeout", f"The node ran out of time, after {limit}.")
        if STERILE in report.metrics:
            raise MeasurementFailed("sterile", "No source file was changed.")

    async def _measure(self, series: Series, report: NodeReport) -> None:
        ticket, record = self.ticket, self.station.record
        time_left = self.station.seconds - (time.monotonic() - self.began)
        await series.extend_to(
            ticket.repeats, min(ticket.measure_seconds, time_left / ticket.repeats)
        )
        report.metrics = {**estimates.means(series.repeats)}
        if record.settings.measure.relative and record.experiment.metric:
            if report.parent_id is None:
                self.station.baseline = series.repeats
            values = estimates.samples(await self._baseline_here(), record.experiment.metric)
            report.baseline_on_host = statistics.mean(values)

    async def _baseline_here(self) -> list[Repeat]:
        station = self.station
        if not station.baseline:
            start, instrument = await station.files_of(None), station.instrument(ROOT, [])
            try:
                station.baseline = [
                    await instrument.measure(start, seed, self.ticket.measure_seconds)
                    for seed in range(1, self.ticket.repeats + 1)
                ]
            except MeasurementFailed as failed:
                raise AriError(f"The baseline fails on this machine. {failed.cause}") from None
        return station.baseline

    def _blank_report(self) -> NodeReport:
        station = self.station
        return NodeReport(
            **dict(self.ticket.brief),
            status="success",
            self_measured=station.record.experiment.self_measured,
            started_at=timestamp(),
            executor=station.identity.executor,
            hostname=socket.gethostname(),
            slurm_job_id=station.identity.job_id,
            slurm_partition=station.identity.partition,
            cpu_info=hardware.cpu_info(),
            image_digest=station.record.provision.image_digest,
            tokens=self.ledger,
        )
