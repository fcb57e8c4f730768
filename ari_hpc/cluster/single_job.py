"""Submits one job and follows it: a reproduction, the doctor's probe, or a model's server."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ari_hpc.cluster import jobs
from ari_scheduler import contract
from ari_scheduler.contract import Job, NoAnswer, QueueFull, Request, Scheduler, SchedulerError
from ari_scheduler.output import explain_reason


@dataclass
class SingleJob:
    scheduler: Scheduler
    request: Request
    poll_seconds: float = 1
    first_poll_seconds: float = math.inf  # polls may start quicker, and then slow down
    file_delay: float = 0
    user_quota: int | None = None  # the most tasks that the user may have at once
    is_patient: bool = False  # it waits out a full queue and a silent Slurm, and raises neither
    say: Callable[[str], None] = lambda text: None
    queue_reason: str | None = None  # why it waited at the last poll, if it did
    ended_at: float | None = None

    def __post_init__(self) -> None:
        self.job, self._last_said = Job(self.request.name), ""

    async def submit(self) -> None:
        if not self.is_patient:  # in no thread, so that after Ctrl-C there is a job to cancel
            self.job = self.scheduler.submit(self.request)
            return
        while True:
            with suppress(QueueFull):
                try:
                    if await asyncio.to_thread(self._has_room):
                        self.job = await asyncio.to_thread(self.scheduler.submit, self.request)
                        return
                except NoAnswer:  # it may have gone through
                    await asyncio.sleep(self.poll_seconds)
                    if await self.is_under_way():
                        return
            self._say_why_it_waits("the user's other jobs fill the quota")
            await asyncio.sleep(self.poll_seconds)

    async def is_under_way(self) -> bool:
        """Looks for the job by its name, so that one whose submitter was killed is found again."""
        while True:
            try:
                tasks = await asyncio.to_thread(contract.tasks_of, self.scheduler, [self.job])
                break
            except NoAnswer:
                if not self.is_patient:
                    raise
                await asyncio.sleep(self.poll_seconds)
        self.queue_reason = next((task.reason for task in tasks if task.phase == "queued"), None)
        if self.queue_reason:
            self._say_why_it_waits(explain_reason(self.queue_reason))
        return any(task.phase != "ended" for task in tasks)

    async def wait(self, is_done: Callable[[], bool], most_queue_seconds: float = math.inf) -> None:
        """Also returns if the job has ended without being done, or has queued for too long."""
        began = polled = time.monotonic()
        while not is_done():
            now = time.monotonic()
            interval = min(self.first_poll_seconds + (now - began) / 10, self.poll_seconds)
            if self.ended_at is not None and now - self.ended_at >= self.file_delay:
                return
            if now - polled >= interval:
                polled = now
                self.ended_at = None if await self.is_under_way() else self.ended_at or now
                if self.queue_reason is not None and now - began > most_queue_seconds:
                    return
            await asyncio.sleep(min(0.05 + (now - began) / 20, 2))

    def cancel(self) -> None:
        with suppress(SchedulerError):
            contract.cancel(self.scheduler, [self.job])

    def _has_room(self) -> bool:
        if self.user_quota is None:
            return True
        ours = (task for task in self.scheduler.queue([]) if jobs.is_search_task(task.job_name))
        return sum(task.phase != "ended" and not task.is_held for task in ours) < self.user_quota

    def _say_why_it_waits(self, reason: str) -> None:
        if reason != self._last_said:
            self.say(f"The job waits: {reason}.")
        self._last_said = reason
