"""Sees a single job through, beside or without a search."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ari_hpc.coordinator.dispatch import jobs, reasons
from ari_scheduler import contract
from ari_scheduler.contract import Job, NoAnswer, QueueFull, Request, Scheduler, Task


@dataclass
class OneJob:
    scheduler: Scheduler
    request: Request
    poll_seconds: float
    file_delay: float
    user_quota: int | None  # of the user's tasks at once
    say: Callable[[str], None]

    def __post_init__(self) -> None:
        self.job, self._reason = Job(self.request.name), ""

    async def is_under_way(self) -> bool:
        """By its name, so that the job of a process that was killed is found again."""
        while True:
            with suppress(NoAnswer):
                return any(task.phase != "ended" for task in await self._tasks())
            await asyncio.sleep(self.poll_seconds)

    async def submit(self) -> None:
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
            self._tell("the user's other jobs fill the quota")
            await asyncio.sleep(self.poll_seconds)

    async def wait(self, is_done: Callable[[], bool]) -> bool:
        """False if it ended without having done its work."""
        began = polled = time.monotonic()
        ended = None
        while not is_done():
            now = time.monotonic()
            if ended is None and now - polled >= self.poll_seconds:
                ended, polled = None if await self.is_under_way() else now, now
            elif ended is not None and now - ended >= self.file_delay:
                return False
            await asyncio.sleep(min(0.05 + (now - began) / 20, 2))
        return True

    def cancel(self) -> None:
        with suppress(contract.SchedulerError):
            contract.cancel(self.scheduler, [self.job])

    async def _tasks(self) -> list[Task]:
        tasks = await asyncio.to_thread(contract.tasks_of, self.scheduler, [self.job])
        for task in tasks:
            if task.phase == "queued" and task.reason:
                self._tell(reasons.explain(task.reason))
        return tasks

    def _has_room(self) -> bool:
        if self.user_quota is None:
            return True
        ours = (
            t
            for t in self.scheduler.queue([])
            if jobs.run_of(t.job_name) and not jobs.is_head(t.job_name)
        )
        return sum(task.phase != "ended" and not task.is_held for task in ours) < self.user_quota

    def _tell(self, reason: str) -> None:
        if reason != self._reason:
            self.say(f"The job waits: {reason}.")
        self._reason = reason
