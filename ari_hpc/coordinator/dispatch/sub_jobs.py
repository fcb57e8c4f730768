"""Queues the jobs that nodes ask for, within the run's quota and budget."""

import math
from contextlib import suppress

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.pool import Claim
from ari_hpc.checkpoint.sub_jobs import SubJob, Wish
from ari_hpc.coordinator import budgets, pacing
from ari_hpc.coordinator.dispatch.fleet import Fleet
from ari_hpc.coordinator.run import Run
from ari_hpc.coordinator.tasks import DISMISSED
from ari_hpc.settings.units import format_duration
from ari_hpc.text import log_tail
from ari_scheduler.contract import SchedulerError


async def serve_sub_jobs(fleet: Fleet) -> None:
    run = fleet.run
    asked = [SubJob.named(run.paths, name) for name in atomic.names_in(run.paths.requests)]
    wanted = {job.name: job for job in asked if _is_under_way(run, job.claim)}
    for name, task in list(run.tasks.live.items()):
        if task.request.sub_job and task.request.sub_job not in wanted:
            await _cancel(fleet, name)
    for job in asked:
        with suppress(FileNotFoundError):  # the node may take its request back at any moment
            if job.name not in wanted:
                job.request.unlink()
            elif not job.answer.exists() and (answer := await _serve(fleet, job)):
                atomic.write_text(job.answer, answer)
    for name in atomic.names_in(run.paths.sub_jobs) if run.paths.sub_jobs.is_dir() else ():
        if not _is_under_way(run, Claim.named(name)):
            folders.remove(run.paths.sub_jobs / name)


def _is_under_way(run: Run, claim: Claim) -> bool:
    work = run.tree.unfinished.get(claim.id)
    return bool(work and work.attempt == claim.attempt and claim.id not in run.judging)


async def _cancel(fleet: Fleet, name: str) -> None:
    with suppress(SchedulerError):  # it is then cancelled as a stray
        await fleet.look()
        tasks = [*filter(None, [fleet.seen.get(name)])]
        await fleet.ask(lambda: fleet.scheduler.act("cancel", tasks))
    fleet.end([name], DISMISSED)


async def _serve(fleet: Fleet, job: SubJob) -> str | None:
    """What the node must be told, if anything."""
    run = fleet.run
    if name := run.tasks.sub_jobs.get(job.name):
        state = run.tasks.all[name].end_state
        if state in ("", "COMPLETED"):
            return None
        return f"The job ended as {state}.\n{log_tail(run.paths.log(name))}"
    seconds = pacing.task_seconds_for(Wish.model_validate_json(job.request.read_bytes()).seconds)
    if refusal := _refusal(run, seconds):
        return f"Refused: {refusal}."
    try:
        await fleet.submit(1, seconds, sub_job=job.name)
    except SchedulerError as error:
        return f"Refused by Slurm: {error}"
    return None


def _refusal(run: Run, seconds: float) -> str | None:
    fit = run.record.provision.fit
    if fit.max_tasks and fit.max_tasks <= pacing.seats(run.settings):
        return f"no slot can come free, as the search's tasks fill them: {fit.max_tasks_set_by}"
    if seconds > (fit.max_task_seconds or math.inf):
        longest = pacing.usable_seconds(fit.max_task_seconds or 0)
        return f"a job may take at most {format_duration(longest)}"
    if seconds > budgets.affordable_seconds(run.state, run.record, 1):
        return "the run's budget has no room for a job that long"
    return None
