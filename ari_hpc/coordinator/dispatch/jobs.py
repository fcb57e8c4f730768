"""Says a run's settings in the scheduler's terms."""

import hashlib
import re

from ari_hpc.checkpoint.events import TasksRequested
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.coordinator.tasks import TASK_MODULE
from ari_hpc.resources import SBATCH_TEMPLATES
from ari_hpc.settings.schema import Settings
from ari_scheduler.contract import Request, Resources, Scheduler
from ari_scheduler.local import LocalScheduler
from ari_scheduler.slurm import SlurmScheduler

MODEL_PREFIX = "ari-model."
HEAD_MEMORY = 2 * 1024**3
HEAD_SECONDS_IF_UNLIMITED = 2 * 86400

_NAME = re.compile(r"ari-(?:(.+)-[0-9a-f]{6}-(head)?\d+|(head))")


def scheduler_for(record: RunRecord, paths: PathManager) -> Scheduler:
    if record.backend == "local":
        return LocalScheduler(paths.logs)
    return SlurmScheduler(paths.logs, use_pyslurm=record.settings.slurm.reader == "pyslurm")


def job_prefix(paths: PathManager) -> str:
    """It hashes the checkpoint's place, so a copy never takes the original's jobs for its own."""
    run_id = re.sub(r"[^A-Za-z0-9_-]", "x", paths.run_id)
    return f"ari-{run_id}-{hashlib.sha256(bytes(paths.root)).hexdigest()[:6]}-"


def run_of(job_name: str) -> str | None:
    """None unless it is a search's job. One from ari_head.sbatch is named before its run exists."""
    match = _NAME.fullmatch(job_name)
    return (match[1] or "(head jobs)") if match else None


def is_head(job_name: str) -> bool:
    match = _NAME.fullmatch(job_name)
    return bool(match and (match[2] or match[3]))


def setup_lines(settings: Settings) -> list[str]:
    prologue = (SBATCH_TEMPLATES / "prologue.sh").read_text().splitlines()
    return [*prologue, *settings.slurm.setup]


def task_resources(settings: Settings, seconds: float | None) -> Resources:
    slurm = settings.slurm
    return Resources(
        partition=slurm.partition,
        account=slurm.account,
        qos=slurm.qos,
        machines=slurm.nodes,
        ranks=slurm.rank_count,
        cpus=slurm.cpus,
        gpus=slurm.gpus,
        gpu_type=slurm.gpu_type,
        mem_bytes=slurm.mem,
        exclusive=slurm.exclusive,
        constraint=slurm.constraint,
        seconds=seconds,
        options=slurm.options,
    )


def head_resources(settings: Settings, seconds: float | None) -> Resources:
    slurm = settings.slurm
    return Resources(
        partition=slurm.head_partition or slurm.partition,
        account=slurm.account,
        qos=None if slurm.head_partition else slurm.qos,
        cpus=1,
        mem_bytes=min(HEAD_MEMORY, slurm.mem or HEAD_MEMORY),
        seconds=seconds,
    )


def task_request(paths: PathManager, record: RunRecord, requested: TasksRequested) -> Request:
    arguments = [
        str(paths.root),
        requested.name,
        str(requested.at),
        str(requested.seconds or "inf"),
    ]
    return Request(
        name=requested.name,
        module=TASK_MODULE,
        arguments=[*arguments, *filter(None, [requested.sub_job])],
        count=requested.count,
        resources=task_resources(record.settings, requested.seconds),
        setup=setup_lines(record.settings),
        held=record.provision.fit.user_quota is not None,
    )


def head_request(paths: PathManager, record: RunRecord, number: int) -> Request:
    seconds = record.provision.fit.head_seconds or HEAD_SECONDS_IF_UNLIMITED
    return Request(
        name=f"{job_prefix(paths)}head{number}",
        module="ari_hpc",
        arguments=["head", str(paths.root)],
        resources=head_resources(record.settings, seconds),
        setup=setup_lines(record.settings),
    )
