"""A task's life: take a seat, then tickets, for as long as that is worth it.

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
from ari_hpc.checkpoint.pool import Claim, Pool
from ari_hpc.checkpoint.record import read_record
from ari_hpc.checkpoint.seats import Seats
from ari_hpc.checkpoint.sub_jobs import SubJob
from ari_hpc.checkpoint.tickets import Notice
from ari_hpc.coordinator import pacing
from ari_hpc.coordinator.tasks import task_name
from ari_hpc.errors import AriError
from ari_hpc.llm.server import Server
from ari_hpc.worker.attempt import attempt
from ari_hpc.worker.hardware import open_allocation
from ari_hpc.worker.station import Station
from ari_hpc.worker.sub_job import run_sub_job
from ari_scheduler.identity import this_task
from ari_scheduler.processes import seconds_since_start

SEAT_CHECK_SECONDS = 5


class Task:
    def __init__(self, station: Station, name: str, requested_at: float) -> None:
        self.station, self.name = station, name
        self.pool, self.seats = Pool(station.paths), Seats(station.paths)
        self.settings = station.record.settings
        self.queue_wait = max(time.time() - max(requested_at, self.pool.notice().released_at), 0)
        self.began = self.last_busy = time.monotonic()
        self.busy_loops = 0
        self.is_leaving = False

    async def serve(self) -> None:
        for claim in self.pool.claims():
            if claim.task == self.name:  # from before this task was requeued
                self.pool.hand_in(claim)
        if (seat := await self._take_seat()) is None:
            return
        per_task = self.settings.slurm.loops_per_task
        slots = range(int(seat) * per_task, (int(seat) + 1) * per_task)
        loops = asyncio.gather(*map(self._take_tickets, slots))
        watch = asyncio.create_task(self._stop_if_unseated(seat, loops))
        try:
            await loops
        finally:
            watch.cancel()
            self.seats.free(seat, self.name)

    async def _take_seat(self) -> str | None:
        if (seat := self.seats.take(self.name)) is not None:
            return seat
        self.seats.knock(self.name)
        try:
            while seat is None and await self._wait(self.pool.notice()):
                seat = self.seats.take(self.name)
        finally:
            self.seats.stop_knocking(self.name)
        self.last_busy = time.monotonic()
        return seat

    async def _stop_if_unseated(self, seat: str, loops: asyncio.Future[list[None]]) -> None:
        """The coordinator takes the seat of a task that it has given up for dead."""
        while self.seats.is_held(seat, self.name):
            await asyncio.sleep(SEAT_CHECK_SECONDS)
        loops.cancel()

    async def _take_tickets(self, slot: int) -> None:
        is_first = True
        while claim := await self._next_claim(slot, is_first):
            self.busy_loops += 1
            is_fit = await attempt(self.station, claim, is_first=is_first)
            self.busy_loops -= 1
            self.last_busy, is_first = time.monotonic(), False
            self.is_leaving = self.is_leaving or not is_fit or self._gives_way()

    def _gives_way(self) -> bool:
        age = time.monotonic() - self.began
        return pacing.gives_way(self.settings, age, self.queue_wait) and self.seats.answer_a_knock(
            self.name
        )

    async def _next_claim(self, slot: int, is_first: bool) -> Claim | None:
        while not self.is_leaving and not (notice := self.pool.notice()).closed:
            now = time.monotonic()
            age, time_left = now - self.began, self.station.deadline - now
            takes_more = pacing.takes_more(self.settings, notice, age, time_left, self.queue_wait)
            if slot >= (notice.width or math.inf) or not (is_first or takes_more):
                break
            for offer in [] if notice.paused else self.pool.offers():
                if claim := self.pool.claim(offer, self.name):
                    return claim
            if not await self._wait(notice):
                break
        return None

    async def _wait(self, notice: Notice) -> bool:
        """A moment, unless the task has been idle for long enough."""
        now = time.monotonic()
        idle = now - self.last_busy
        has_waited = idle > pacing.idle_seconds(notice, self.queue_wait) and not self.busy_loops
        if notice.closed or has_waited or now > self.station.deadline:
            return False
        await asyncio.sleep(pacing.poll_seconds(idle))
        return True


async def _main(
    paths: PathManager, job_name: str, requested_at: str, limit: str, sub_job: str = ""
) -> None:
    record, identity = read_record(paths), this_task()
    name = task_name(job_name, identity.index)
    running = asyncio.current_task()
    assert running
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, _cancel_once, running)
    seconds = pacing.usable_seconds(float(limit))
    deadline = time.monotonic() + min(seconds, float(limit) - seconds_since_start() - 5)
    with (
        open_allocation(record, [paths.root], paths.scratch, identity) as allocation,
        suppress(asyncio.CancelledError),
    ):
        if sub_job:
            await run_sub_job(
                SubJob.named(paths, sub_job), allocation, record.settings.files.max_size
            )
        else:
            async with Server(record.settings.llm, paths.relay) as server:
                station = Station(
                    paths,
                    record,
                    identity,
                    allocation,
                    server,
                    deadline - time.monotonic(),
                    deadline,
                )
                await Task(station, name, float(requested_at)).serve()
    Seats(paths).say_goodbye(name, seconds_since_start())


def _cancel_once(task: asyncio.Task[None]) -> None:
    if not task.cancelling():
        task.cancel()


if __name__ == "__main__":
    try:
        asyncio.run(_main(PathManager(Path(sys.argv[1])), *sys.argv[2:]))
    except AriError as problem:
        sys.exit(str(problem))
