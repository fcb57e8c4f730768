"""The coordinator as a Slurm job: it pays for its own time, and keeps a successor queued.

With a successor, a run outlasts time limits and preemption.
"""

import asyncio
import math
import os
from contextlib import suppress
from dataclasses import replace

from ari_hpc.checkpoint.lease import awaited_head, next_lease_number
from ari_hpc.cluster import jobs
from ari_hpc.cluster.jobs import submit_head
from ari_hpc.coordinator.job_manager import JobManager
from ari_hpc.coordinator.run import LiveRun, Outcome
from ari_hpc.domain.events import HeadCharged
from ari_hpc.logs import log
from ari_scheduler import contract
from ari_scheduler.contract import Scheduler, SchedulerError, Task
from ari_scheduler.processes import seconds_since_start

WIND_DOWN_SECONDS = 10
LONGEST_ADVANCE_SECONDS = 300
MAX_FRUITLESS_STARTS = 5  # a coordinator that always crashes must not be queued for ever
LEAVE_SECONDS = 120


class HeadJob:
    """Its methods return None in place of an outcome when the successor is to go on."""

    def __init__(self, run: LiveRun, job_manager: JobManager, job_id: str) -> None:
        self.run, self.clock, self.job_manager, self.job_id = run, run.clock, job_manager, job_id
        self.cpus = int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
        self._paid_until = self.clock.now() - seconds_since_start() - 1
        self._has_successor = False
        self._checked_at = 0.0

    async def keep_paid(self) -> Outcome:
        """Charges the job's core-hours in advance. Returns when the budget cannot pay for more."""
        while self._paid_until >= self.clock.now() + WIND_DOWN_SECONDS or self._pay_ahead():
            await asyncio.sleep(WIND_DOWN_SECONDS / 4)
        outcome = self.run.search_outcome("`budget.core_hours` is spent")
        if outcome.state == "finished" and self.run.settings.stages.until != "search":
            return replace(outcome, fix="`ari-hpc paper` writes the paper on this machine.")
        return outcome

    def refund(self) -> None:
        if (unused := self._paid_until - self.clock.now() - WIND_DOWN_SECONDS / 2) > 0:
            with suppress(OSError):
                self.run.commit(HeadCharged(core_seconds=-unused * self.cpus))

    async def hand_over_in_time(self) -> Outcome | None:
        """Keeps a successor queued, and returns shortly before this job's time is up."""
        while (own := await self.job_manager.in_thread(self._own_job)) is None:
            await asyncio.sleep(self.run.settings.slurm.poll)
        limit = own.time_limit or math.inf
        time_left = limit - (own.elapsed or 0) - min(LEAVE_SECONDS, limit / 6)
        leave_at = self.clock.monotonic() + time_left
        while True:
            is_time = self.clock.monotonic() >= leave_at
            if is_time or not self._seems_to_have_successor():
                try:
                    await self._queue_successor(own)
                except SchedulerError as error:
                    log.warning("No successor could be queued: %s", error)
            if is_time:
                return self._departure("The head job's time is up")
            await asyncio.sleep(
                min(leave_at - self.clock.monotonic(), self.run.settings.slurm.poll)
            )

    async def on_sigterm(self) -> Outcome | None:
        """Slurm sends the same signal for `scancel` as for preemption."""
        with suppress(TimeoutError):
            own = await asyncio.wait_for(asyncio.to_thread(self._own_job), 3)
            if own and own.state != "RUNNING" and not own.preempted and not own.reason:
                return Outcome("cancelled")
        return self._departure("The head job was ended")  # if in doubt, the successor finds out

    def _pay_ahead(self) -> bool:
        state, hours = self.run.state, self.run.settings.budget.core_hours
        budget = 3600 * (hours or math.inf)
        advance = min(LONGEST_ADVANCE_SECONDS, budget / 100 / self.cpus)
        until = self.clock.now() + WIND_DOWN_SECONDS + max(advance, WIND_DOWN_SECONDS / 2)
        cost = (until - self._paid_until) * self.cpus
        # It counts what the tasks will have used by then, and not all that they have reserved.
        if state.core_seconds + cost + state.tasks.core_seconds_by(until) > budget:
            return False
        self.run.commit(HeadCharged(core_seconds=cost))
        self._paid_until = until
        return True

    def _departure(self, cause: str) -> Outcome | None:
        if self._has_successor:
            return None
        return Outcome("paused", f"{cause}, and no successor could be queued.")

    def _own_job(self) -> Task | None:
        return _find(self.job_manager.scheduler, self.job_id)

    def _seems_to_have_successor(self) -> bool:
        """Goes by the last poll, which costs no query. Somebody may have cancelled the job."""
        queue, prefix = self.job_manager.queue, self.run.paths.job_prefix
        if queue.at <= self._checked_at:
            return self._has_successor
        queued = (task.job_name for task in queue.tasks.values() if task.phase == "queued")
        return any(name.startswith(prefix) and jobs.is_head(name) for name in queued)

    async def _queue_successor(self, own: Task) -> None:
        run = self.run
        if run.state.fruitless_starts > MAX_FRUITLESS_STARTS:
            return
        self._has_successor = await self.job_manager.in_thread(self._successor_is_queued)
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
            job = await self.job_manager.in_thread(lambda: submit_head(run.paths, request))
            self._has_successor = job.id is not None
            log.info("Its successor, %s, is submitted as job %s.", job.name, job.id)
        self._checked_at = self.clock.now()

    def _successor_is_queued(self) -> bool:
        """Looks for it by name, since the answer to its submission may have been lost."""
        head = awaited_head(self.run.paths)
        tasks = contract.tasks_of(self.job_manager.scheduler, [head.job] if head else [])
        return any(task.phase == "queued" for task in tasks)


def _find(scheduler: Scheduler, job_id: str) -> Task | None:
    with suppress(SchedulerError):
        return next((task for task in scheduler.queue([]) if task.id == job_id), None)
    return None


def was_cancelled(scheduler: Scheduler, job_id: str) -> bool:
    task = _find(scheduler, job_id) or next(iter(scheduler.history([job_id])), None)
    return task is not None and task.state == "CANCELLED" and not task.preempted
