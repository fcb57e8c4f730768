"""Tells which process, job and task this is, and whether another process is still alive."""

import os
import re
import socket
import time
from dataclasses import dataclass
from pathlib import Path

LOCAL_INDEX = "ARI_LOCAL_TASK_INDEX"


@dataclass(frozen=True)
class Process:
    host: str
    pid: int
    started: str | None

    @classmethod
    def of(cls, pid: int) -> "Process":
        return cls(socket.gethostname(), pid, _start_of(pid))

    @property
    def is_here(self) -> bool:
        return self.host == socket.gethostname()

    def is_running_here(self) -> bool:
        return self.is_here and self.started is not None and _start_of(self.pid) == self.started


def seconds_since_start() -> float:
    """Returns this process's age, including the time that its imports took."""
    started = int(_start_of(os.getpid()) or 0) / os.sysconf("SC_CLK_TCK")
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started


def _start_of(pid: int) -> str | None:
    """Returns its start in ticks since boot, which do not move when the clock is set."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if fields[0] == "Z" else fields[19]


@dataclass(frozen=True)
class Identity:
    index: int
    executor: str = "local"
    job_id: str | None = None
    partition: str | None = None
    cpus: int = 1


def this_job_id() -> str | None:
    """Returns the job's id as squeue shows it, or None outside Slurm."""
    if "SLURM_ARRAY_JOB_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ.get("SLURM_JOB_ID")


def this_task() -> Identity:
    # Local first: a local array may well run inside somebody's Slurm job.
    if LOCAL_INDEX in os.environ:
        return Identity(int(os.environ[LOCAL_INDEX]))
    index = os.environ["SLURM_ARRAY_TASK_ID"]
    return Identity(
        index=int(index),
        executor="slurm",
        job_id=this_job_id(),
        partition=os.environ.get("SLURM_JOB_PARTITION"),
        cpus=_count_cpus(os.environ.get("SLURM_JOB_CPUS_PER_NODE", "1")),
    )


def _count_cpus(per_machine: str) -> int:
    """`4(x2),3` is 11."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", per_machine)
    return sum(int(cpus) * int(machines or 1) for cpus, machines in groups)
