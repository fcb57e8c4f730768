"""A task's hardware, on which the commands of its loops take turns."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from weakref import WeakSet

from ari_hpc.checkpoint import folders
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.sandbox import Sandbox
from ari_hpc.sandbox.view import Mount, View


class Allocation:
    def __init__(self, runtime: Runtime, view: View, scratch: Path) -> None:
        self.runtime, self.view, self.scratch = runtime, view, scratch
        self.turn = asyncio.Lock()
        self._sandboxes: WeakSet[Sandbox] = WeakSet()

    def sandbox(self, work: Path, extra: Sequence[Mount], variables: dict[str, str]) -> Sandbox:
        view = replace(self.view, variables={**self.view.variables, **variables})
        sandbox = Sandbox(self.runtime, view, work, self.scratch, extra)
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
    async def folder(self) -> AsyncIterator[Path]:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        try:
            yield folder
        finally:
            await asyncio.to_thread(folders.remove, folder)
