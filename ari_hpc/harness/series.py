"""The measurements of a node's files as they now are."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.report import Repeat
from ari_hpc.harness.measure import Instrument
from ari_hpc.harness.outputs import Outputs
from ari_hpc.harness.readings import MeasurementFailed
from ari_hpc.harness.snapshot import Snapshot


@dataclass
class Series:
    """A failure counts as a repeat does: the same files cannot be tried until they pass."""

    instrument: Instrument
    work: Path
    outputs: Outputs
    kept: Path  # what the first repeat left behind
    repeats: list[Repeat] = field(default_factory=list)
    _files: Snapshot | None = None
    _failure: MeasurementFailed | None = None

    async def look(self) -> Snapshot:
        """Starts the series afresh if the sources have changed. No sandbox may be running."""
        files = await asyncio.to_thread(self._snapshot)
        if self._files and not files.has_same_sources(self._files):
            self.repeats, self._failure = [], None
            await asyncio.to_thread(folders.remove, self.kept)
        self._files = files
        return files

    async def extend_to(self, count: int, seconds: float) -> None:
        assert self._files
        if self._failure:
            raise self._failure
        while len(self.repeats) < count:
            seed, keep = len(self.repeats) + 1, None if self.repeats else self.kept
            try:
                self.repeats.append(await self.instrument.measure(self._files, seed, seconds, keep))
            except MeasurementFailed as failure:
                self._failure = failure
                raise

    def _snapshot(self) -> Snapshot:
        folders.reclaim(self.work)
        try:
            return Snapshot.of(self.work, self.outputs, self.instrument.max_bytes)
        except folders.TooLarge as excess:
            raise MeasurementFailed("files", f"/work holds {excess}.") from None
