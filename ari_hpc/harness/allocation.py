"""A task's hardware: how it is described, set up for sandboxes, and shared among its loops."""

import asyncio
import fcntl
import os
import platform
import re
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Protocol, TextIO
from weakref import WeakSet

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.record import ResolvedEnvironment
from ari_hpc.domain.report import CpuInfo
from ari_hpc.sandbox.limits import local_limits
from ari_hpc.sandbox.ranks import SandboxWithRanks
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.sandbox import Sandbox
from ari_hpc.sandbox.scratch import scratch_folder
from ari_hpc.sandbox.software import view_for
from ari_hpc.sandbox.view import Mount, View
from ari_hpc.settings.fields import format_size
from ari_hpc.settings.schema import Settings, SlurmSettings
from ari_scheduler.processes import Identity

# Open MPI counts a container's cores wrongly, and takes a mapped user for root.
_MPI_IN_ONE_SANDBOX = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",  # the same, from version 5
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}

_NVIDIA_CARDS = Path("/proc/driver/nvidia/gpus")
_AMD_CARDS = Path("/sys/class/drm")


class Allocation:
    def __init__(
        self, runtime: Runtime, view: View, scratch: Path, spanning: SlurmSettings | None = None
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
        """Takes a turn in which not even another loop's background processes run."""
        async with self.turn:
            for sandbox in list(self._sandboxes):
                await sandbox.stop()
            yield

    @asynccontextmanager
    async def machine_turn(self, name: str) -> AsyncIterator[None]:
        """Takes a turn among the tasks that share a machine with no scheduler between them."""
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


class SandboxSpec(Protocol):
    """A run's record, a request for a reproduction, or a plan that has been resolved."""

    settings: Settings
    provision: ResolvedEnvironment
    data: Path | None
    data_links: dict[str, Path]
    hidden: list[Path]


@contextmanager
def open_allocation(
    spec: SandboxSpec,
    hidden: list[Path],
    shared_scratch: Path,
    identity: Identity,
) -> Iterator[Allocation]:
    settings, provision, slurm = spec.settings, spec.provision, spec.settings.slurm
    hidden = [*spec.hidden, *hidden]
    view = view_for(
        settings, provision.image, provision.modules, spec.data, hidden, spec.data_links
    )
    spans_machines = slurm.nodes > 1 and identity.executor == "slurm"
    view = with_shape(view, slurm, threads_per_rank(slurm, identity), spans_machines=spans_machines)
    view = with_limits(view, slurm, identity)
    place = settings.sandbox.scratch
    if spans_machines:
        shared_scratch.mkdir(exist_ok=True)
        place = str(shared_scratch)
    with scratch_folder(place, shared_scratch) as scratch:
        runtime = Runtime.require(provision.runtime)
        view = replace(view, hidden=[*view.hidden, scratch.parent])
        yield Allocation(runtime, view, scratch, slurm if spans_machines else None)


def with_shape(
    view: View, slurm: SlurmSettings, threads: int, *, spans_machines: bool = False
) -> View:
    variables = {"ARI_RANKS": str(slurm.rank_count), "OMP_NUM_THREADS": str(threads)}
    if slurm.rank_count > 1 and not spans_machines:
        variables |= _MPI_IN_ONE_SANDBOX
    return replace(view, variables={**variables, **view.variables})


def with_limits(view: View, slurm: SlurmSettings, identity: Identity) -> View:
    """Slurm bounds its own tasks."""
    return view if identity.executor == "slurm" else replace(view, limits=local_limits(slurm.mem))


def threads_per_rank(slurm: SlurmSettings, identity: Identity) -> int:
    cpus = identity.cpus if identity.executor == "slurm" else cpu_info().threads
    return slurm.cpus or max(cpus // slurm.rank_count, 1)


@cache
def cpu_info() -> CpuInfo:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return CpuInfo(
        model=next(models, ""), threads=len(os.sched_getaffinity(0)), arch=platform.machine()
    )


def describe_hardware(settings: Settings, identity: Identity) -> str:
    slurm = settings.slurm
    memory = slurm.mem if identity.executor == "slurm" else local_limits(slurm.mem).memory
    facts = {
        "machines": slurm.nodes if identity.executor == "slurm" else 1,
        "MPI ranks": slurm.rank_count,
        "threads for each rank": threads_per_rank(slurm, identity),
        "CPU": f"{cpu_info().model} ({cpu_info().arch})",
        "GPUs on each machine": slurm.gpus,
        "memory on each machine": format_size(memory) if memory else "the cluster's default",
        "modules": ", ".join(settings.sandbox.modules) or "none",
    }
    return "\n".join(f"{name}: {value}" for name, value in facts.items())


def machine_kind(slurm: SlurmSettings, identity: Identity) -> str:
    """Names the machine's kind. Timings from one kind can be compared as they are."""
    cpu = cpu_info()
    threads = f"{threads_per_rank(slurm, identity)} of {cpu.threads} threads"
    return ", ".join([cpu.model or cpu.arch, threads, *(_gpu_models() if slurm.gpus else ())])


def _gpu_models() -> list[str]:
    nvidia = "".join(file.read_text() for file in _NVIDIA_CARDS.glob("*/information"))
    amd = (file.read_text().strip() for file in _AMD_CARDS.glob("card*/device/product_name"))
    return sorted({*re.findall(r"^Model:\s*(.+)$", nvidia, re.MULTILINE), *filter(None, amd)})
