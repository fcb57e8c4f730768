"""Tells a running task which one it is."""

import os
import re
from dataclasses import dataclass

LOCAL_INDEX = "ARI_LOCAL_TASK_INDEX"


@dataclass(frozen=True)
class Identity:
    index: int
    executor: str = "local"
    job_id: str | None = None
    partition: str | None = None
    cpus: int = 1


def this_job_id() -> str | None:
    """As squeue shows it; None outside Slurm."""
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
