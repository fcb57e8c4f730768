"""Queues the jobs that nodes ask for, within the run's quota and budget."""

import math
from contextlib import suppress

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.pool import ClaimedTicket
from ari_hpc.cluster import pacing
from ari_hpc.coordinator import budgets
from ari_hpc.coordinator.job_manager import JobManager
from ari_hpc.coordinator.run import LiveRun
from ari_hpc.harness.sub_jobs import SubJob, SubJobRequest
from ari_hpc.logs import problems_in
from ari_hpc.settings.fields import format_duration
from ari_scheduler.contract import SchedulerError


async def serve_sub_jobs(run: LiveRun, job_manager: JobManager) -> None:
    asked = [SubJob.named(run.paths, name) for name in atomic.names_in(run.paths.requests)]
    wanted = {job.name: job for job in asked if _is_under_way(run, job.claim)}
    for name, task in list(run.tasks.live.items()):
        if task.request.sub_job and task.request.sub_job not in wanted:
            await job_manager.dismiss(name)
    for job in asked:
        with suppress(FileNotFoundError):  # the node may take its request back at any moment
            if job.name not in wanted:
                job.request.unlink()
            elif not job.answer.exists() and (answer := await _serve(run, job_manager, job)):
                atomic.write_text(job.answer, answer)
    for name in atomic.names_in(run.paths.sub_jobs) if run.paths.sub_jobs.is_dir() else ():
        if not _is_under_way(run, ClaimedTicket.named(name)):
            folders.remove(run.paths.sub_jobs / name)


def _is_under_way(run: LiveRun, claim: ClaimedTicket) -> bool:
    work = run.tree.unfinished.get(claim.id)
    return bool(work and work.attempt == claim.attempt and claim.id not in run.judging)


async def _serve(run: LiveRun, job_manager: JobManager, job: SubJob) -> str | None:
    """Returns what the node must be told, if anything."""
    if name := run.tasks.sub_jobs.get(job.name):
        state = run.tasks.all[name].end_state
        if state in ("", "COMPLETED"):
            return None
        return f"The job ended as {state}.\n{problems_in(run.paths.log(name))}"
    seconds = pacing.task_seconds_for(
        SubJobRequest.model_validate_json(job.request.read_bytes()).seconds
    )
    if refusal := _refusal(run, seconds):
        return f"Refused: {refusal}."
    try:
        await job_manager.submit(1, seconds, sub_job=job.name)
    except SchedulerError as error:
        return f"Refused by Slurm: {error}"
    return None


def _refusal(run: LiveRun, seconds: float) -> str | None:
    limits = run.limits
    if limits.max_tasks and limits.max_tasks <= pacing.worker_slots(run.settings):
        return f"no slot can come free, as the search's tasks fill them: {limits.max_tasks_set_by}"
    if seconds > (limits.max_task_seconds or math.inf):
        longest = pacing.usable_seconds(limits.max_task_seconds or 0)
        return f"a job may take at most {format_duration(longest)}"
    if seconds > budgets.affordable_seconds(run.state, run.record, 1):
        return "the run's budget has no room for a job that long"
    return None
