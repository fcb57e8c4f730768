"""A task's hardware, on which the commands of its loops take turns."""

import asyncio
import fcntl
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TextIO
from weakref import WeakSet

from ari_hpc.checkpoint import folders
from ari_hpc.sandbox.ranks import SandboxWithRanks
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.sandbox import Sandbox
from ari_hpc.sandbox.view import Mount, View
from ari_hpc.settings.schema import Slurm


class Allocation:
    def __init__(
        self, runtime: Runtime, view: View, scratch: Path, spanning: Slurm | None = None
    ) -> None:
        """`spanning` is the task's shape, if it has several machines."""
        self.runtime, self.view, self.scratch, self.spanning = runtime, view, scratch, spanning
        self.turn = asyncio.Lock()
        self._sandboxes: WeakSet[Sandbox] = WeakSet()

    def sandbox(self, work: Path, extra: Sequence[Mount], variables: dict[str, str]) -> Sandbox:
        view = replace(self.view, variables={**self.view.variables, **variables})
        parts = self.runtime, view, work, self.scratch, extra
        sandbox = SandboxWithRanks(*parts, self.spanning) if self.spanning else Sandbox(*parts)
        self._sandboxes.add(sandbox)
        return sandbox

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """A turn in which not even another loop's background processes run."""
        async with self.turn:
            for sandbox in list(self._sandboxes):
                await sandbox.stop()
            yield

    @asynccontextmanager
    async def machine_turn(self, name: str) -> AsyncIterator[None]:
        """For tasks that share a machine with no scheduler to keep them apart."""
        with (self.scratch.parent / f"{name}.lock").open("a") as lock:
            while _is_taken(lock):
                await asyncio.sleep(0.02)
            yield

    @asynccontextmanager
    async def folder(self) -> AsyncIterator[Path]:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        try:
            yield folder
        finally:
            await asyncio.to_thread(folders.remove, folder)


def _is_taken(lock: TextIO) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)  # a file system without locks holds nobody up
    return False
