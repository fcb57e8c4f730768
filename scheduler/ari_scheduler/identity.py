"""Tells a running task which one it is."""

import os
from dataclasses import dataclass

LOCAL_INDEX = "ARI_LOCAL_TASK_INDEX"


@dataclass(frozen=True)
class Identity:
    index: int
    executor: str = "local"
    job_id: str | None = None
    partition: str | None = None
    cpus: int = 1


def this_task() -> Identity:
    # Local first: a local array may well run inside somebody's Slurm job.
    if LOCAL_INDEX in os.environ:
        return Identity(int(os.environ[LOCAL_INDEX]))
    index = os.environ["SLURM_ARRAY_TASK_ID"]
    return Identity(
        index=int(index),
        executor="slurm",
        job_id=f"{os.environ['SLURM_ARRAY_JOB_ID']}_{index}",
        partition=os.environ.get("SLURM_JOB_PARTITION"),
        cpus=int(os.environ.get("SLURM_CPUS_ON_NODE", 1)),
    )
