"""The measurements of a node's files as they now are."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.domain.report import Repeat
from ari_hpc.harness.measure import MeasurementRunner
from ari_hpc.harness.outputs import Outputs
from ari_hpc.harness.probing import Prober
from ari_hpc.harness.readings import MeasurementFailed
from ari_hpc.harness.snapshot import Snapshot
from ari_hpc.text import listing


@dataclass
class MeasurementSeries:
    """The repeats so far. A failure is kept too, so files cannot be retried until they pass."""

    runner: MeasurementRunner
    work: Path
    outputs: Outputs
    kept: Path  # what the first repeat left behind
    parent: Snapshot
    baseline: Mapping[str, str] | None  # the hashes of the root's sources; None for the root
    repeats: list[Repeat] = field(default_factory=list)
    undone: set[str] = field(default_factory=set)  # changes that were not allowed
    in_process: bool = False
    _failure: MeasurementFailed | None = None

    def __post_init__(self) -> None:
        self.prober = Prober(self.runner, self.parent, self.outputs, self.baseline)

    @property
    def files(self) -> Snapshot:
        """Returns the files as `refresh` last saw them, less the outputs found since."""
        return self.prober.files

    async def refresh(self) -> Snapshot:
        """Starts the series afresh if the sources have changed. No sandbox may be running."""
        try:
            seen = await asyncio.to_thread(self._snapshot)
        except MeasurementFailed:
            await self._start_afresh(self.parent)  # what was seen before is no longer there
            raise
        sources = seen.marking_as_outputs(self.prober.found)
        if sources.has_same_sources(self.files):
            self.prober.files = sources
        else:
            await self._start_afresh(seen)
        return self.files

    async def _start_afresh(self, files: Snapshot) -> None:
        self.repeats, self._failure = [], None
        self.prober = Prober(self.runner, files, self.outputs, self.baseline)
        await asyncio.to_thread(folders.remove, self.kept)

    async def extend_to(self, count: int, seconds: float) -> None:
        while not self._failure and len(self.repeats) < count:
            keep = None if self.repeats else self.kept
            trial = await self.prober.measure(len(self.repeats) + 1, seconds, keep)
            self.in_process |= trial.in_process
            if failure := trial.failure:
                cause = f"{failure.cause}\n{self.left_out()}".strip()
                self._failure = MeasurementFailed(failure.failure, cause)
            else:
                self.repeats.append(trial.repeat())
        if self._failure:
            raise self._failure

    def left_out(self) -> str:
        """Returns sentences on which of the node's own files a measurement does not get."""
        written = self.outputs.known | self.prober.found
        stale = [e.path for e in self.files.outputs if e.kind != "folder" and e.path in written]
        sentences = []
        if self.undone:
            sentences.append(f"Changes to {listing(sorted(self.undone))} are not allowed.")
        if stale:
            sentences.append(f"Left out, since the commands write it: {listing(stale)}.")
        return " ".join(sentences)

    def _snapshot(self) -> Snapshot:
        folders.restore_permissions(self.work)
        try:
            files = Snapshot.of(self.work, self.outputs, self.runner.max_bytes)
        except folders.TooLarge as excess:
            raise MeasurementFailed("files", f"/work holds {excess}.") from None
        files, undone = self.runner.protected.enforce(files, self.parent)
        self.undone.update(undone)
        return files
