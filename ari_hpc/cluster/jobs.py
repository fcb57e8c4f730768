"""Names a run's jobs, turns its settings into job requests, and submits its head job."""

import re
import shlex

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.lease import QueuedHead, awaited_head, next_lease_number
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.domain.events import TasksRequested
from ari_hpc.resources import SBATCH_TEMPLATES
from ari_hpc.settings.schema import Settings
from ari_scheduler import contract, open_scheduler
from ari_scheduler.commands import python_command
from ari_scheduler.contract import Job, NoAnswer, Request, Resources, Scheduler, SchedulerError

TASK_MODULE = "ari_hpc.worker.task"

MODEL_PREFIX = "ari-model."
HEAD_MEMORY = 2 * 1024**3
HEAD_SECONDS_IF_UNLIMITED = 2 * 86400

_NAME = re.compile(r"ari-(?:(.+)-[0-9a-f]{6}-(head)?\d+|(head))")


def scheduler_for(record: RunRecord, paths: PathManager) -> Scheduler:
    use_pyslurm = record.settings.slurm.reader == "pyslurm"
    return open_scheduler(record.backend, paths.logs, use_pyslurm=use_pyslurm)


def run_of(job_name: str) -> str | None:
    """Returns the run of a search's job. One from ari_head.sbatch is named before it has a run."""
    match = _NAME.fullmatch(job_name)
    return (match[1] or "(head jobs)") if match else None


def is_head(job_name: str) -> bool:
    match = _NAME.fullmatch(job_name)
    return bool(match and (match[2] or match[3]))


def is_search_task(job_name: str) -> bool:
    """Says whether it is a task of any run, and not a head job."""
    return run_of(job_name) is not None and not is_head(job_name)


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
        held=record.limits.user_quota is not None,
    )


def head_request(paths: PathManager, record: RunRecord, number: int) -> Request:
    seconds = record.limits.head_seconds or HEAD_SECONDS_IF_UNLIMITED
    return Request(
        name=f"{paths.job_prefix}head{number}",
        module="ari_hpc",
        arguments=["head", str(paths.root)],
        resources=head_resources(record.settings, seconds),
        setup=setup_lines(record.settings),
    )


def submit_head(paths: PathManager, request: Request) -> Job:
    """With no answer from Slurm the job has no id, but may well be queued under its name."""
    job, number = Job(request.name), next_lease_number(paths)
    atomic.write_model(paths.head_job, QueuedHead(job=job, lease_number=number))
    try:
        job = open_scheduler("slurm", paths.logs).submit(request)
    except NoAnswer:
        return job
    except SchedulerError:
        paths.head_job.unlink()
        raise
    if next_lease_number(paths) == number:  # else it runs already, and has a successor of its own
        atomic.write_model(paths.head_job, QueuedHead(job=job, lease_number=number))
    return job


def cancel_awaited_head(paths: PathManager) -> bool:
    head = awaited_head(paths)
    if head:
        contract.cancel(open_scheduler("slurm", paths.logs), [head.job])
        if awaited_head(paths) == head:
            paths.head_job.unlink(missing_ok=True)
    return head is not None


def head_script(settings: Settings, seconds: float | None) -> str:
    """Returns ari_head.sbatch, with this install's Python and the user's Slurm settings."""
    from ari_scheduler.batch import as_words, sbatch_options

    resources = head_resources(settings, seconds or HEAD_SECONDS_IF_UNLIMITED)
    options = "".join(f"#SBATCH {word}\n" for word in as_words(sbatch_options(resources)))
    script = (SBATCH_TEMPLATES / "ari_head.sbatch").read_text()
    script = re.sub(r"(#SBATCH --(ntasks|cpus-per-task|mem|time)=.*\n)+", options, script)
    command = f"exec {shlex.join(python_command('ari_hpc'))}"
    return script.replace("exec ari-hpc", "\n".join([*setup_lines(settings), command]))
