"""The head job: the coordinator, queued on Slurm."""

import re
import shlex
import time

from pydantic import BaseModel, Field

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.lease import latest_lease
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.coordinator.dispatch import jobs, reasons
from ari_hpc.resources import SBATCH_TEMPLATES
from ari_hpc.settings.schema import Settings
from ari_scheduler import contract
from ari_scheduler.commands import python_command
from ari_scheduler.contract import Job, NoAnswer, Request, SchedulerError
from ari_scheduler.slurm import SlurmScheduler

UNANSWERED_SECONDS = 180


class HeadJob(BaseModel):
    job: Job
    lease_number: int  # of the lease that it will take
    at: float = Field(default_factory=time.time)

    def why_it_waits(self, paths: PathManager) -> str | None:
        """None if it is gone."""
        try:
            tasks = contract.tasks_of(SlurmScheduler(paths.logs), [self.job])
        except SchedulerError as error:
            return f"Slurm does not answer: {error}"
        for task in tasks:
            if task.phase == "queued":
                return f"The head job waits: {reasons.explain(task.reason)}."
            if task.phase != "ended":
                return "The head job is starting."
        is_unanswered = not tasks and self.job.id is None
        is_recent = time.time() - self.at < UNANSWERED_SECONDS
        return "Slurm has not confirmed the head job." if is_unanswered and is_recent else None


def awaited_head(paths: PathManager) -> HeadJob | None:
    """The head job that was submitted and has not taken over, if there is one."""
    try:
        head = HeadJob.model_validate_json(paths.head_job.read_bytes())
    except FileNotFoundError:
        return None
    is_own = head.job.name.startswith(jobs.job_prefix(paths))
    return head if is_own and head.lease_number == next_lease_number(paths) else None


def next_lease_number(paths: PathManager) -> int:
    lease = latest_lease(paths)
    return lease.number + 1 if lease else 1


def submit_head(paths: PathManager, request: Request) -> Job:
    """With no answer from Slurm the job has no id, but may well be queued under its name."""
    job, number = Job(request.name), next_lease_number(paths)
    atomic.write_model(paths.head_job, HeadJob(job=job, lease_number=number))
    try:
        job = SlurmScheduler(paths.logs).submit(request)
    except NoAnswer:
        return job
    except SchedulerError:
        paths.head_job.unlink()
        raise
    if next_lease_number(paths) == number:  # else it runs already, and has a successor of its own
        atomic.write_model(paths.head_job, HeadJob(job=job, lease_number=number))
    return job


def cancel_awaited_head(paths: PathManager) -> bool:
    head = awaited_head(paths)
    if head:
        contract.cancel(SlurmScheduler(paths.logs), [head.job])
        if awaited_head(paths) == head:
            paths.head_job.unlink(missing_ok=True)
    return head is not None


def head_script(settings: Settings, seconds: float | None) -> str:
    """ari_head.sbatch, with this install's Python and the user's Slurm settings."""
    from ari_scheduler.batch import as_words, sbatch_options

    resources = jobs.head_resources(settings, seconds or jobs.HEAD_SECONDS_IF_UNLIMITED)
    options = "".join(f"#SBATCH {word}\n" for word in as_words(sbatch_options(resources)))
    script = (SBATCH_TEMPLATES / "ari_head.sbatch").read_text()
    script = re.sub(r"(#SBATCH --(ntasks|cpus-per-task|mem|time)=.*\n)+", options, script)
    command = f"exec {shlex.join(python_command('ari_hpc'))}"
    return script.replace("exec ari-hpc", "\n".join([*jobs.setup_lines(settings), command]))
