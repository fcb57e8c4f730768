"""The head job: the coordinator, queued on Slurm."""

import re
import shlex
import time
from pathlib import Path

from pydantic import BaseModel, Field

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.lease import job_is_alive, latest_lease
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.coordinator import jobs
from ari_hpc.errors import BadInput
from ari_hpc.resources import SBATCH_TEMPLATES
from ari_hpc.settings.schema import Settings
from ari_scheduler.contract import Job, NoAnswer, Request, SchedulerError
from ari_scheduler.slurm import SlurmScheduler

UNANSWERED_SECONDS = 180


class HeadJob(BaseModel):
    job: Job
    lease_number: int  # of the lease that it will take
    at: float = Field(default_factory=time.time)

    def is_alive(self, paths: PathManager) -> bool:
        if self.job.id is None and time.time() - self.at < UNANSWERED_SECONDS:
            return True
        return job_is_alive(paths, self.job) is not False


def awaited_head(paths: PathManager) -> HeadJob | None:
    """The head job that was submitted and has not taken over, if there is one."""
    if not paths.head_job.exists():
        return None
    head = HeadJob.model_validate_json(paths.head_job.read_bytes())
    is_own = head.job.name.startswith(jobs.job_prefix(paths))
    return head if is_own and head.lease_number == _next_lease_number(paths) else None


def _next_lease_number(paths: PathManager) -> int:
    lease = latest_lease(paths)
    return lease.number + 1 if lease else 1


def submit_head(paths: PathManager, settings: Settings) -> Job:
    scheduler, number = SlurmScheduler(paths.logs), _next_lease_number(paths)
    job = Job(f"{jobs.job_prefix(paths)}head{number}")
    atomic.write_model(paths.head_job, HeadJob(job=job, lease_number=number))
    try:
        request = Request(
            name=job.name,
            module="ari_hpc",
            arguments=["head", str(paths.root)],
            resources=jobs.head_resources(settings, scheduler),
            setup=jobs.setup_lines(settings),
        )
        job = scheduler.submit(request)
    except NoAnswer:
        return job  # it may well be queued, and `status` looks for it by its name
    except SchedulerError as error:
        paths.head_job.unlink()
        raise BadInput(
            f"Slurm refused the head job: {error}",
            "Check `slurm.head_partition`, `slurm.head_time` and `slurm.account`.",
        ) from None
    atomic.write_model(paths.head_job, HeadJob(job=job, lease_number=number))
    return job


def head_script(settings: Settings) -> str:
    """ari_head.sbatch, with this install's Python and the user's Slurm settings."""
    from ari_scheduler.batch import as_words, python_command, sbatch_options

    try:
        resources = jobs.head_resources(settings, SlurmScheduler(Path()))
    except SchedulerError:
        resources = jobs.head_resources(settings, None)
    options = [f"#SBATCH {word}" for word in as_words(sbatch_options(resources))]
    script = (SBATCH_TEMPLATES / "ari_head.sbatch").read_text()
    script = re.sub(
        r"(#SBATCH --(cpus-per-task|mem|time)=.*\n)+", "\n".join([*options, ""]), script
    )
    command = f"exec {shlex.join(python_command('ari_hpc'))}"
    return script.replace("exec ari-hpc", "\n".join([*jobs.setup_lines(settings), command]))
