"""What all the work of one task shares."""

import asyncio
import platform
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.conditions import Conditions, NotAsMeasured, read_conditions
from ari_hpc.checkpoint.data_folder import list_data
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.checkpoint.sources import (
    known_outputs,
    read_report,
    require_as_measured,
    source_hashes,
    source_problems,
)
from ari_hpc.clock import Clock
from ari_hpc.domain.report import NodeReport, Repeat
from ari_hpc.errors import AriError, BadInput
from ari_hpc.harness.allocation import Allocation
from ari_hpc.harness.measure import MeasurementRunner
from ari_hpc.harness.outputs import Outputs
from ari_hpc.harness.snapshot import ProtectedFiles, Snapshot
from ari_hpc.llm.server import Server
from ari_hpc.sandbox.view import Mount
from ari_hpc.search.node import ROOT
from ari_hpc.text import encodable
from ari_scheduler.processes import Identity

CHECKED_PER_SECOND = 100  # files of the data, on average, to spare a shared file system


@dataclass
class WorkerContext:
    paths: PathManager
    record: RunRecord
    identity: Identity
    allocation: Allocation
    server: Server
    seconds: float  # that the task has for work, in all
    clock: Clock = field(default_factory=Clock)
    baseline: list[Repeat] = field(default_factory=list)  # start/ as measured here
    _check_after: float = 0

    def __post_init__(self) -> None:
        self.settings, self.experiment = self.record.settings, self.record.experiment
        self._deadline = self.clock.monotonic() + self.seconds

    @property
    def seconds_left(self) -> float:
        return self._deadline - self.clock.monotonic()

    @cached_property
    def conditions(self) -> Conditions | None:
        return read_conditions(self.paths)

    async def check_conditions(self, *, now: bool = False) -> None:
        """Raises NotAsMeasured. A large data set is looked over only now and then."""
        if self.conditions and (now or self.clock.monotonic() >= self._check_after):
            files = len(self.conditions.data) + len(self.conditions.evaluator)
            self._check_after = self.clock.monotonic() + files // CHECKED_PER_SECOND
            await asyncio.to_thread(self._check_files, self.conditions)

    async def report_of(self, node_id: str) -> NodeReport:
        await self._wait_for(self.paths.node(node_id).report)
        return await asyncio.to_thread(read_report, self.paths, node_id)

    def outputs_after(self, report: NodeReport | None) -> Outputs:
        """Returns what is known to be an output after that node, or else before the root."""
        experiment, start = self.experiment, self._start
        if report is None:
            return Outputs(experiment, (entry.path for entry in start))
        given = (e.path for e in start if e.kind == "folder" or e.path in self.baseline_hashes)
        return Outputs(experiment, given, known_outputs(self._root, report))

    async def files_of(self, report: NodeReport | None) -> Snapshot:
        """Returns a finished node's sources, checked against its report, or those of start/."""
        outputs = self.outputs_after(report)
        if report is None:
            return await asyncio.to_thread(Snapshot.of, self.paths.start, outputs)
        return await asyncio.to_thread(self._stored_sources, report, outputs)

    @cached_property
    def baseline_hashes(self) -> dict[str, str]:
        return source_hashes(self.paths, self._root, self.paths.node(ROOT).work)

    @property
    def fixed_inputs(self) -> list[str]:
        return self._root.fixed_inputs

    @cached_property
    def _root(self) -> NodeReport:
        return read_report(self.paths, ROOT)

    @cached_property
    def _start(self) -> list[Entry]:
        return folders.walk(self.paths.start)

    def _stored_sources(self, report: NodeReport, outputs: Outputs) -> Snapshot:
        work = self.paths.node(report.node_id).work
        recorded, entries = source_hashes(self.paths, report, work), folders.walk_if_there(work)
        others = outputs.among(work, [entry for entry in entries if entry.kind == "folder"])
        others |= {
            e.path for e in entries if e.kind != "folder" and encodable(e.path) not in recorded
        }
        files = Snapshot.hashed(work, entries, others)
        require_as_measured(report.node_id, source_problems(work, recorded, files.hashes))
        return files

    def _check_files(self, conditions: Conditions) -> None:
        try:
            data = list_data(self.record.data, self.settings)
        except BadInput as error:
            raise NotAsMeasured(error.cause, error.fix) from None
        conditions.require_same_data(data)
        conditions.require_same_evaluator(self.paths)

    def measurement_runner(self, node_id: str, ancestor_ids: list[str]) -> MeasurementRunner:
        shown = {name: self.paths.node(name).measured for name in ancestor_ids}
        files = self.settings.files
        fixed_inputs = self.fixed_inputs if node_id != ROOT else []
        return MeasurementRunner(
            allocation=self.allocation,
            experiment=self.experiment,
            evaluator=self.paths.evaluator,
            node_id=node_id,
            ancestors=[
                Mount(at, f"/ancestors/{name}") for name, at in shown.items() if at.is_dir()
            ],
            max_bytes=files.max_size,
            protected=ProtectedFiles(self.experiment, Secrets(files.not_secret), fixed_inputs),
        )

    async def _wait_for(self, file: Path) -> None:
        """The coordinator has just renamed its folder, on another machine."""
        deadline = self.clock.monotonic() + self.settings.slurm.file_delay
        while not file.exists():
            if self.clock.monotonic() > deadline:
                raise AriError(f"{file} cannot be seen from {platform.node()}.")
            await asyncio.sleep(0.5)
