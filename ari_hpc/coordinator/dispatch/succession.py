"""Keeps a head job's successor queued, so that a run outlasts time limits and preemption."""

import asyncio
import math
import os
import time
from contextlib import suppress
from dataclasses import replace

from ari_hpc.coordinator.dispatch import jobs
from ari_hpc.coordinator.dispatch.fleet import Fleet
from ari_hpc.coordinator.dispatch.head import awaited_head, next_lease_number, submit_head
from ari_hpc.coordinator.run import HandOver, Stop
from ari_scheduler import contract
from ari_scheduler.contract import Scheduler, SchedulerError, Task

MAX_BARREN_STARTS = 5  # a coordinator that always crashes must not be queued for ever
LEAVE_SECONDS = 120


class Succession:
    def __init__(self, fleet: Fleet, job_id: str) -> None:
        self.fleet, self.run, self.job_id = fleet, fleet.run, job_id
        self._has_successor = False
        self._checked_at = 0.0

    async def hand_over_in_time(self) -> None:
        while (own := await self._own_job()) is None:
            await asyncio.sleep(self.run.settings.slurm.poll)
        limit = own.time_limit or math.inf
        leave_at = time.monotonic() + limit - (own.elapsed or 0) - min(LEAVE_SECONDS, limit / 6)
        while True:
            is_time = time.monotonic() >= leave_at
            if is_time or not self._seems_to_have_successor():
                with suppress(SchedulerError):
                    await self._queue_successor(own)
            if is_time:
                raise self._departure("The head job's time is up")
            await asyncio.sleep(min(leave_at - time.monotonic(), self.run.settings.slurm.poll))

    def _seems_to_have_successor(self) -> bool:
        """By the last poll, which costs no query. Somebody may have cancelled it."""
        if self.fleet.seen_at <= self._checked_at:
            return self._has_successor
        queued = (task.job_name for task in self.fleet.seen.values() if task.phase == "queued")
        return any(name.startswith(self.fleet.prefix) and jobs.is_head(name) for name in queued)

    async def on_sigterm(self) -> Exception:
        """Slurm sends the same signal for `scancel` as for preemption."""
        with suppress(TimeoutError):
            own = await asyncio.wait_for(
                asyncio.to_thread(_find, self.fleet.scheduler, self.job_id), 3
            )
            if own and own.state != "RUNNING" and not own.preempted and not own.reason:
                return Stop("cancelled")
        return self._departure("The head job was ended")  # if in doubt, the successor finds out

    def _departure(self, cause: str) -> Exception:
        if self._has_successor:
            return HandOver()
        return Stop("paused", f"{cause}, and no successor could be queued.")

    async def _own_job(self) -> Task | None:
        return await self.fleet.ask(lambda: _find(self.fleet.scheduler, self.job_id))

    async def _queue_successor(self, own: Task) -> None:
        run = self.run
        if run.state.barren_starts > MAX_BARREN_STARTS:
            return
        self._has_successor = await self.fleet.ask(self._successor_is_queued)
        if not self._has_successor:
            request = jobs.head_request(run.paths, run.record, next_lease_number(run.paths))
            # As this job was asked for, which may have been by hand.
            resources = replace(
                request.resources,
                partition=own.partition,
                seconds=own.time_limit,
                account=os.environ.get("SLURM_JOB_ACCOUNT"),
                qos=os.environ.get("SLURM_JOB_QOS"),
            )
            arguments = [*request.arguments, "--after", self.job_id]
            request = replace(request, arguments=arguments, resources=resources, after=self.job_id)
            job = await self.fleet.ask(lambda: submit_head(run.paths, request))
            self._has_successor = job.id is not None
        self._checked_at = time.time()

    def _successor_is_queued(self) -> bool:
        """Looked for by name, since the answer to its submission may have been lost."""
        head = awaited_head(self.run.paths)
        tasks = contract.tasks_of(self.fleet.scheduler, [head.job] if head else [])
        return any(task.phase == "queued" for task in tasks)


def _find(scheduler: Scheduler, job_id: str) -> Task | None:
    with suppress(SchedulerError):
        return next((task for task in scheduler.queue([]) if task.id == job_id), None)
    return None


def was_cancelled(scheduler: Scheduler, job_id: str) -> bool:
    task = _find(scheduler, job_id) or next(iter(scheduler.history([job_id])), None)
    return task is not None and task.state == "CANCELLED" and not task.preempted
