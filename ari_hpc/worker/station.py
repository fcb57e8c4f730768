"""What all the work of one task shares."""

import asyncio
import platform
import time
from dataclasses import dataclass, field
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.diff import read_report
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.report import Repeat
from ari_hpc.errors import AriError
from ari_hpc.harness.allocation import Allocation
from ari_hpc.harness.measure import Instrument
from ari_hpc.harness.outputs import Outputs
from ari_hpc.harness.snapshot import Snapshot
from ari_hpc.llm.server import Server
from ari_hpc.sandbox.view import Mount
from ari_hpc.search.node import ROOT
from ari_scheduler.identity import Identity


@dataclass
class Station:
    paths: PathManager
    record: RunRecord
    identity: Identity
    allocation: Allocation
    server: Server
    seconds: float  # that the task has for work, in all
    deadline: float  # by time.monotonic
    baseline: list[Repeat] = field(default_factory=list)  # start/ as measured here
    _outputs: Outputs | None = None
    _knows_root: bool = False

    @property
    def outputs(self) -> Outputs:
        """As far as is known: the root adds to them."""
        root = self.paths.node(ROOT)
        if not (self._outputs and self._knows_root):
            self._knows_root = root.report.exists()
            # By its report, since its large files may have been dropped.
            made = read_report(self.paths, ROOT).artifacts if self._knows_root else []
            generated = [each.filename.removeprefix(f"{root.measured.name}/") for each in made]
            self._outputs = Outputs(
                self.record.experiment, folders.walk(self.paths.start), generated
            )
        return self._outputs

    async def files_of(self, node_id: str | None) -> Snapshot:
        """A finished node's files, or those of start/."""
        if node_id:
            await self._wait_for(self.paths.node(node_id).report)
        folder = self.paths.node(node_id).work if node_id else self.paths.start
        return await asyncio.to_thread(Snapshot.of, folder, self.outputs)

    def instrument(self, node_id: str, ancestor_ids: list[str]) -> Instrument:
        shown = {name: self.paths.node(name).measured for name in ancestor_ids}
        return Instrument(
            allocation=self.allocation,
            experiment=self.record.experiment,
            evaluator=self.paths.evaluator,
            node_id=node_id,
            ancestors=[
                Mount(at, f"/ancestors/{name}") for name, at in shown.items() if at.is_dir()
            ],
            max_bytes=self.record.settings.files.max_size,
        )

    async def _wait_for(self, file: Path) -> None:
        """The coordinator has just renamed its folder, on another machine."""
        deadline = time.monotonic() + self.record.settings.slurm.file_delay
        while not file.exists():
            if time.monotonic() > deadline:
                raise AriError(f"{file} cannot be seen from {platform.node()}.")
            await asyncio.sleep(0.5)
