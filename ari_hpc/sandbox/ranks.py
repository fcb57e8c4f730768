"""A sandbox whose `mpirun` has the harness launch ranks, each in a container, through srun."""

import asyncio
import os
import re
import secrets
import shutil
import signal
from asyncio.subprocess import DEVNULL, Process
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from ari_hpc.resources import SBATCH_TEMPLATES
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.sandbox import EXCHANGE, Completed, Sandbox
from ari_hpc.sandbox.view import Mount, View
from ari_hpc.settings.schema import SlurmSettings

END_SECONDS = 5

_SHARED_MEMORY = f"{EXCHANGE}/shm"  # Apptainer lets nothing be mounted at /dev/shm
# Ranks in separate containers can share neither PMIx's files nor each other's address space.
_BETWEEN_CONTAINERS = {
    "PMIX_MCA_gds": "hash",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_btl_vader_backing_directory": _SHARED_MEMORY,
}


class SandboxWithRanks(Sandbox):
    """Its `work` and `scratch` must be on a file system that the machines share."""

    def __init__(
        self,
        runtime: Runtime,
        view: View,
        work: Path,
        scratch: Path,
        extra: Sequence[Mount],
        shape: SlurmSettings,
    ) -> None:
        needed = {} if runtime.name == "none" else _BETWEEN_CONTAINERS
        variables = {**needed, **view.variables}
        super().__init__(runtime, replace(view, variables=variables), work, scratch, extra)
        self.view = replace(self.view, path=[self.with_host_paths(f"{EXCHANGE}/bin"), *view.path])
        self._shape = shape
        for folder in ("bin", "shm"):
            (self._exchange / folder).mkdir()
        for name in ("mpirun", "mpiexec"):
            shutil.copyfile(SBATCH_TEMPLATES / "mpirun.sh", self._exchange / "bin" / name)
            (self._exchange / "bin" / name).chmod(0o755)
        os.mkfifo(self._exchange / "ranks")
        # Opened before the sandbox can touch its name.
        self._requests = os.open(self._exchange / "ranks", os.O_RDWR | os.O_NONBLOCK)

    async def __aexit__(self, *_: object) -> None:
        os.close(self._requests)
        await super().__aexit__()

    async def run(
        self, command: str, seconds: float, *, stdin: bytes = b"", merge_output: bool = True
    ) -> Completed:
        serving = asyncio.create_task(self._serve())
        try:
            return await super().run(command, seconds, stdin=stdin, merge_output=merge_output)
        finally:
            serving.cancel()
            await asyncio.wait([serving])

    async def _serve(self) -> None:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        while True:
            loop.add_reader(self._requests, readable.set)
            try:
                await readable.wait()
            finally:
                loop.remove_reader(self._requests)
                readable.clear()
            asked = os.read(self._requests, 4096).decode(errors="replace")
            for name, ranks in re.findall(r"^(mpi[0-9a-fx]{1,30}) (.*)$", asked, re.MULTILINE):
                await self._launch(name, ranks)

    async def _launch(self, name: str, ranks: str) -> None:
        most = self._shape.rank_count
        with ExitStack() as files:
            out, err = (self._create(f"{name}.{ending}", files) for ending in ("out", "err"))
            exit_code = 2
            try:
                if ranks.isdecimal() and 1 <= int(ranks[:9]) <= most:
                    exit_code = await self._run_ranks(name, int(ranks[:9]), out, err)
                else:
                    err.write(f"mpirun: -n must be from 1 to {most}\n".encode())
            except OSError as error:
                err.write(f"mpirun: the ranks could not be started: {error}\n".encode())
            except asyncio.CancelledError:
                err.write(b"mpirun: the ranks were ended with the command that started them\n")
                raise
            finally:  # without this file, `mpirun` would wait for ever
                self._create(f"{name}.exit", files).write(str(abs(exit_code)).encode())

    async def _run_ranks(self, name: str, ranks: int, out: BinaryIO, err: BinaryIO) -> int:
        shared_memory = f"ari-shm-{secrets.token_hex(6)}"
        srun = await _srun(self._step(name, ranks, shared_memory), out, err)
        try:
            return await srun.wait()
        finally:
            has_succeeded = srun.returncode == 0
            if srun.returncode is None:
                await _end(srun)
            await srun.wait()
            if not has_succeeded:  # ranks that were killed have not tidied up
                everywhere = [f"--nodes={self._shape.nodes}", f"--ntasks={self._shape.nodes}"]
                sweep = ["sh", "-c", f"rm -rf /dev/shm/{shared_memory}-*"]
                await (await _srun(["--overlap", *everywhere, *sweep], DEVNULL, DEVNULL)).wait()

    def _step(self, name: str, ranks: int, shared_memory: str) -> list[str]:
        shape = self._shape
        mounts = [*self._mounts, Mount(Path(shared_memory), _SHARED_MEMORY, writable=True)]
        command, environment = self._supervised(mounts)
        variables = [f"{name}={value}" for name, value in environment.items()]
        return [
            *(f"--mpi={shape.mpi}", f"--ntasks={ranks}", f"--nodes={min(ranks, shape.nodes)}"),
            *(
                f"--cpus-per-task={shape.cpus or 1}",
                "--kill-on-bad-exit",
                "--wait=0",  # a site's WaitTime would kill the ranks that outlast the first
                "--export=ALL",
                "--chdir=/",
            ),
            *("bash", str(SBATCH_TEMPLATES / "rank.sh"), shared_memory, "env", "-i", *variables),
            *command,
            *("--", "/bin/sh", self.with_host_paths(f"{EXCHANGE}/{name}.sh")),
        ]


async def _end(srun: Process) -> None:
    """Ends the ranks by SIGUSR1. On SIGTERM, srun kills the supervisors before they clean up."""
    try:
        srun.send_signal(signal.SIGUSR1)
        with suppress(TimeoutError):
            await asyncio.wait_for(srun.wait(), END_SECONDS)
    finally:
        if srun.returncode is None:
            srun.terminate()


async def _srun(words: list[str], out: BinaryIO | int, err: BinaryIO | int) -> Process:
    """Starts srun with a bare environment, or it would hand the API key to every rank."""
    kept = {k: v for k, v in os.environ.items() if k.startswith("SLURM_") or k == "PATH"}
    return await asyncio.create_subprocess_exec(
        "srun", *words, stdin=DEVNULL, stdout=out, stderr=err, env=kept
    )
