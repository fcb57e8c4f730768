"""Says a run's settings in the scheduler's terms."""

import hashlib

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import Backend
from ari_hpc.resources import SBATCH_TEMPLATES
from ari_hpc.settings.schema import Settings
from ari_scheduler.contract import Resources, Scheduler
from ari_scheduler.local import LocalScheduler
from ari_scheduler.slurm import SlurmScheduler

HEAD_MEMORY = 2 * 1024**3
HEAD_SECONDS_IF_UNLIMITED = 2 * 86400


def scheduler_for(backend: Backend, paths: PathManager) -> Scheduler:
    return SlurmScheduler(paths.logs) if backend == "slurm" else LocalScheduler(paths.logs)


def job_prefix(paths: PathManager) -> str:
    """From the checkpoint's place, so that a copy never takes the original's jobs for its own."""
    return f"ari-{hashlib.sha256(bytes(paths.root)).hexdigest()[:10]}-"


def setup_lines(settings: Settings) -> list[str]:
    prologue = (SBATCH_TEMPLATES / "prologue.sh").read_text().splitlines()
    return [*prologue, *settings.slurm.setup]


def task_resources(settings: Settings, seconds: float | None) -> Resources:
    slurm = settings.slurm
    return Resources(
        partition=slurm.partition,
        account=slurm.account,
        qos=slurm.qos,
        cpus=slurm.cpus,
        gpus=slurm.gpus,
        mem_bytes=slurm.mem,
        exclusive=slurm.exclusive,
        constraint=slurm.constraint,
        seconds=seconds,
        options=slurm.options,
    )


def head_resources(settings: Settings, scheduler: Scheduler | None) -> Resources:
    slurm = settings.slurm
    partition = slurm.head_partition or slurm.partition
    seconds = slurm.head_time or (scheduler and scheduler.limits(partition).max_seconds)
    return Resources(
        partition=partition,
        account=slurm.account,
        qos=None if slurm.head_partition else slurm.qos,
        cpus=1,
        mem_bytes=HEAD_MEMORY,
        seconds=seconds or HEAD_SECONDS_IF_UNLIMITED,
    )
