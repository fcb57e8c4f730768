"""A task's life: it takes a worker slot, and then tickets for as long as that is worth it.

Started as `python -m ari_hpc.worker.task CHECKPOINT JOB_NAME REQUESTED_AT SECONDS [SUB_JOB]`.
"""

import asyncio
import math
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.pool import ClaimedTicket, Pool, PoolStatus, WorkerSlots
from ari_hpc.checkpoint.record import read_record
from ari_hpc.checkpoint.state import task_name
from ari_hpc.cluster import pacing
from ari_hpc.errors import AriError
from ari_hpc.harness.allocation import open_allocation
from ari_hpc.harness.sub_jobs import SubJob, run_sub_job
from ari_hpc.llm.server import Server
from ari_hpc.logs import describe_process, log, logging_to
from ari_hpc.worker.attempt import TicketRunner, attempt, run_ticket
from ari_hpc.worker.context import WorkerContext
from ari_scheduler.processes import seconds_since_start, this_task

SLOT_CHECK_SECONDS = 5


class WorkerTask:
    def __init__(
        self,
        context: WorkerContext,
        name: str,
        requested_at: float,
        runner: TicketRunner = run_ticket,
    ) -> None:
        self.context, self.name, self.runner = context, name, runner
        self.settings, self.clock = context.settings, context.clock
        self.pool, self.slots = Pool(context.paths), WorkerSlots(context.paths)
        queued_at = max(requested_at, self.pool.status().released_at)
        self.queue_wait = max(self.clock.now() - queued_at, 0)
        self.began = self.last_busy = self.clock.monotonic()
        self.busy_loops = 0
        self.is_leaving = False

    async def serve(self) -> None:
        for claim in self.pool.claims():
            if claim.task == self.name:  # from before this task was requeued
                self.pool.hand_in(claim)
        if (slot := await self._take_slot()) is None:
            log.info("No worker slot came free.")
            return
        # Each loop works on one ticket at a time. Loops are numbered across all tasks.
        count = self.settings.slurm.loops_per_task
        numbers = range(int(slot) * count, (int(slot) + 1) * count)
        loops = asyncio.gather(*map(self._take_tickets, numbers))
        watch = asyncio.create_task(self._stop_if_slot_is_lost(slot, loops))
        try:
            await loops
        finally:
            watch.cancel()
            self.slots.free(slot, self.name)

    async def _take_slot(self) -> str | None:
        if (slot := self.slots.take(self.name)) is not None:
            return slot
        self.slots.request_slot(self.name)
        try:
            while slot is None and await self._wait(self.pool.status()):
                slot = self.slots.take(self.name)
        finally:
            self.slots.withdraw_request(self.name)
        self.last_busy = self.clock.monotonic()
        return slot

    async def _stop_if_slot_is_lost(self, slot: str, loops: asyncio.Future[list[None]]) -> None:
        while self.slots.is_held(slot, self.name):
            await self.clock.sleep_between_checks(SLOT_CHECK_SECONDS)
        log.warning("The coordinator has given this task up, and has taken its worker slot.")
        loops.cancel()

    async def _take_tickets(self, loop_number: int) -> None:
        is_first = True
        while claim := await self._next_claim(loop_number, is_first):
            self.busy_loops += 1
            can_take_another = await attempt(self.context, self.runner, claim, is_first=is_first)
            self.busy_loops -= 1
            self.last_busy, is_first = self.clock.monotonic(), False
            self.is_leaving = self.is_leaving or not can_take_another or self._gives_way()

    def _gives_way(self) -> bool:
        age = self.clock.monotonic() - self.began
        is_old_enough = pacing.gives_way(self.settings, age, self.queue_wait)
        return is_old_enough and self.slots.grant_a_request(self.name)

    async def _next_claim(self, loop_number: int, is_first: bool) -> ClaimedTicket | None:
        while not self.is_leaving and not (status := self.pool.status()).closed:
            age, time_left = self.clock.monotonic() - self.began, self.context.seconds_left
            takes_more = pacing.takes_more(self.settings, status, age, time_left, self.queue_wait)
            if loop_number >= (status.width or math.inf) or not (is_first or takes_more):
                break
            for offer in [] if status.paused else self.pool.offers():
                if claim := self.pool.claim(offer, self.name):
                    return claim
            if not await self._wait(status):
                break
        return None

    async def _wait(self, status: PoolStatus) -> bool:
        """Waits a moment. Returns False instead if the task has no reason left to stay."""
        idle = self.clock.monotonic() - self.last_busy
        has_waited = idle > pacing.idle_seconds(status, self.queue_wait) and not self.busy_loops
        if status.closed or has_waited or self.context.seconds_left < 0:
            return False
        await asyncio.sleep(self.clock.poll_seconds(idle))
        return True


async def _main(
    paths: PathManager, job_name: str, requested_at: str, limit: str, sub_job: str = ""
) -> None:
    identity = this_task()
    name = task_name(job_name, identity.index)
    log.info("Task %s starts as %s.", name, describe_process())
    record, running = read_record(paths), asyncio.current_task()
    assert running
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, _cancel_once, running)
    seconds = pacing.usable_seconds(float(limit))
    deadline = time.monotonic() + min(seconds, float(limit) - seconds_since_start() - 5)
    with (
        open_allocation(record, [paths.root], paths.scratch, identity) as allocation,
        suppress(asyncio.CancelledError),
    ):
        if sub_job:
            job = SubJob.named(paths, sub_job)
            await run_sub_job(job, allocation, record.settings.files.max_size)
        else:
            async with Server(record.settings.llm, paths.relay) as server:
                seconds = deadline - time.monotonic()
                context = WorkerContext(paths, record, identity, allocation, server, seconds)
                await WorkerTask(context, name, float(requested_at)).serve()
    log.info("The task leaves, after %.0f s.", seconds_since_start())
    WorkerSlots(paths).record_exit(name, seconds_since_start())


def _cancel_once(task: asyncio.Task[None]) -> None:
    if not task.cancelling():
        log.info("The task got SIGTERM.")
        task.cancel()


if __name__ == "__main__":
    with logging_to(None):
        try:
            asyncio.run(_main(PathManager(Path(sys.argv[1])), *sys.argv[2:]))
        except AriError as problem:
            log.error(problem)
            sys.exit(1)
