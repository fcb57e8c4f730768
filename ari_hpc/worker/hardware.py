"""Sets a task's hardware up for sandboxes, and describes it."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.report import CpuInfo
from ari_hpc.checkpoint.reproduction import Order
from ari_hpc.harness.allocation import Allocation
from ari_hpc.sandbox.limits import local_limits
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.scratch import scratch_folder
from ari_hpc.sandbox.software import view_for
from ari_hpc.sandbox.view import View
from ari_hpc.settings.schema import Settings, Slurm
from ari_hpc.settings.units import format_size
from ari_scheduler.identity import Identity

# Open MPI counts a container's cores wrongly, and takes a mapped user for root.
_MPI_IN_ONE_SANDBOX = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",  # the same, from version 5
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


@contextmanager
def open_allocation(
    record: RunRecord | Order, hidden: list[Path], shared_scratch: Path, identity: Identity
) -> Iterator[Allocation]:
    settings, provision, slurm = record.settings, record.provision, record.settings.slurm
    hidden = [*record.hidden, *hidden]
    view = view_for(
        settings, provision.image, provision.modules, record.data, hidden, record.data_links
    )
    spans_machines = slurm.nodes > 1 and identity.executor == "slurm"
    view = with_shape(view, slurm, threads(slurm, identity), spans_machines=spans_machines)
    view = with_limits(view, slurm, identity)
    place = settings.sandbox.scratch
    if spans_machines:
        shared_scratch.mkdir(exist_ok=True)
        place = str(shared_scratch)
    with scratch_folder(place, shared_scratch) as scratch:
        runtime = Runtime.require(provision.runtime)
        view = replace(view, hidden=[*view.hidden, scratch.parent])
        yield Allocation(runtime, view, scratch, slurm if spans_machines else None)


def with_shape(view: View, slurm: Slurm, threads: int, *, spans_machines: bool = False) -> View:
    variables = {"ARI_RANKS": str(slurm.rank_count), "OMP_NUM_THREADS": str(threads)}
    if slurm.rank_count > 1 and not spans_machines:
        variables |= _MPI_IN_ONE_SANDBOX
    return replace(view, variables={**variables, **view.variables})


def with_limits(view: View, slurm: Slurm, identity: Identity) -> View:
    """Slurm bounds its own tasks."""
    return view if identity.executor == "slurm" else replace(view, limits=local_limits(slurm.mem))


def threads(slurm: Slurm, identity: Identity) -> int:
    """For each rank."""
    cpus = identity.cpus if identity.executor == "slurm" else cpu_info().threads
    return slurm.cpus or max(cpus // slurm.rank_count, 1)


@cache
def cpu_info() -> CpuInfo:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return CpuInfo(
        model=next(models, ""), threads=len(os.sched_getaffinity(0)), arch=platform.machine()
    )


def describe(settings: Settings, identity: Identity) -> str:
    slurm = settings.slurm
    memory = slurm.mem if identity.executor == "slurm" else local_limits(slurm.mem).memory
    facts = {
        "machines": slurm.nodes if identity.executor == "slurm" else 1,
        "MPI ranks": slurm.rank_count,
        "threads for each rank": threads(slurm, identity),
        "CPU": f"{cpu_info().model} ({cpu_info().arch})",
        "GPUs on each machine": slurm.gpus,
        "memory on each machine": format_size(memory) if memory else "the cluster's default",
        "modules": ", ".join(settings.sandbox.modules) or "none",
    }
    return "\n".join(f"{name}: {value}" for name, value in facts.items())
