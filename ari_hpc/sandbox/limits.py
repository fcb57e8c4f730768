"""How much of this machine a sandbox may take where no scheduler bounds it."""

import resource
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ari_hpc.sandbox.usage import OVER_MEMORY, OVER_THREADS
from ari_hpc.settings.fields import format_size

_MEGABYTE = 1024**2


@dataclass(frozen=True)
class Limits:
    memory: int  # bytes
    threads: int  # each process has at least one
    is_default_memory: bool = False

    def explain(self, exit_code: int | None) -> str:
        """Says which limit the supervisor's exit code reports. It is empty for other codes."""
        if exit_code == OVER_MEMORY:
            origin = (
                "That is half of this machine's, the limit while `slurm.mem` is not set."
                if self.is_default_memory
                else "That is the limit in `slurm.mem`."
            )
            size = format_size(self.memory)
            return f"The sandbox was stopped for using more than {size} of memory. {origin}"
        if exit_code == OVER_THREADS:
            return (
                f"The sandbox was stopped for having more than {self.threads} processes and "
                "threads. That is half of what this machine allows; `slurm.mem` does not raise it."
            )
        return ""


def local_limits(memory: int | None, proc: Path = Path("/proc")) -> Limits:
    """`memory` is the user's `slurm.mem`."""
    threads = [
        *_numbers(proc / "sys/kernel", "pid_max", "threads-max"),
        *_cgroup_limits(proc, "pids", "pids.max"),
    ]
    if (for_user := resource.getrlimit(resource.RLIMIT_NPROC)[0]) != resource.RLIM_INFINITY:
        threads.append(for_user)
    in_cgroups = _cgroup_limits(proc, "memory", "memory.max", "memory.limit_in_bytes")
    half = min([psutil.virtual_memory().total, *in_cgroups]) // 2 // _MEGABYTE * _MEGABYTE
    return Limits(memory or half, min(threads) // 2, is_default_memory=not memory)


def _cgroup_limits(proc: Path, controller: str, *names: str) -> Iterator[int]:
    """Yields the limits of this process's cgroup and its ancestors, in versions 1 and 2."""
    with suppress(FileNotFoundError):  # a kernel without cgroups
        groups = {}
        for line in (proc / "self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                groups["cgroup" if controllers else "cgroup2"] = Path(path)
        for line in (proc / "self/mountinfo").read_text(errors="replace").splitlines():
            root, point = line.split()[3:5]
            group = groups.get(line.partition(" - ")[2].partition(" ")[0])
            if group and group.is_relative_to(root):
                own = group.relative_to(root)
                for folder in (own, *own.parents):
                    yield from _numbers(point / folder, *names)


def _numbers(folder: Path, *names: str) -> Iterator[int]:
    for name in names:
        with suppress(OSError, ValueError):  # `max` is no limit
            yield int((folder / name).read_text())
