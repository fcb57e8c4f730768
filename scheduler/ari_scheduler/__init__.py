"""Slurm and its local twin, behind one contract."""

from pathlib import Path
from typing import Literal

from ari_scheduler.contract import Scheduler
from ari_scheduler.local import LocalScheduler
from ari_scheduler.slurm import SlurmScheduler

Backend = Literal["local", "slurm"]


def open_scheduler(
    backend: Backend, logs: Path = Path(), *, use_pyslurm: bool = False
) -> Scheduler:
    """The jobs that it submits write their output to `logs`."""
    if backend == "local":
        return LocalScheduler(logs)
    return SlurmScheduler(logs, use_pyslurm=use_pyslurm)
