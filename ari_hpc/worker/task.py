"""A task's life: take a seat, then tickets, for as long as that is worth it.

Started as `python -m ari_hpc.worker.task CHECKPOINT JOB_NAME REQUESTED_AT SECONDS`.
"""

import asyncio
import math
import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.pool import Claim, Pool
from ari_hpc.checkpoint.record import read_record
from ari_hpc.checkpoint.seats import Seats
from ari_hpc.checkpoint.tickets import Notice
from ari_hpc.coordinator import pacing
from ari_hpc.errors import AriError
from ari_hpc.harness.allocation import Allocation
from ari_hpc.llm.server import Server
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.scratch import scratch_folder
from ari_hpc.sandbox.software import view_for
from ari_hpc.worker.attempt import attempt
from ari_hpc.worker.station import Station
from ari_scheduler.identity import this_task

SEAT_CHECK_SECONDS = 5


@dataclass
class Task:
    station: Station
    name: str
    queue_wait: float
    began: float = field(default_factory=time.monotonic)
    last_busy: float = field(default_factory=time.monotonic)
    busy_loops: int = 0
    is_fit: bool = True

    def __post_init__(self) -> None:
        self.pool, self.seats = Pool(self.station.paths), Seats(self.station.paths)
        self.settings = self.station.record.settings

    async def serve(self) -> None:
        for claim in self.pool.claims():
            if claim.task == self.name:  # from before this task was requeued
                self.pool.hand_in(claim)
        while (seat := self.seats.take(self.name)) is None:
            if not await self._wait(self.pool.notice()):
                return
        try:
            count = pacing.loops_at_seat(self.settings, int(seat))
            loops = asyncio.gather(*(self._take_tickets() for _ in range(count)))
            watch = asyncio.create_task(self._stop_if_unseated(seat, loops))
            await loops
            watch.cancel()
        finally:
            self.seats.free(seat, self.name)

    async def _stop_if_unseated(self, seat: str, loops: asyncio.Future[list[None]]) -> None:
        """The coordinator takes the seat of a task that it has given up for dead."""
        while self.seats.is_held(seat, self.name):
            await asyncio.sleep(SEAT_CHECK_SECONDS)
        loops.cancel()

    async def _take_tickets(self) -> None:
        is_first = True
        while claim := await self._next_claim(is_first):
            self.busy_loops += 1
            self.is_fit &= await attempt(self.station, claim, is_first=is_first)
            self.busy_loops -= 1
            self.last_busy, is_first = time.monotonic(), False

    async def _next_claim(self, is_first: bool) -> Claim | None:
        while self.is_fit and not (notice := self.pool.notice()).closed:
            now = time.monotonic()
            age, time_left = now - self.began, self.station.deadline - now
            if not is_first and not pacing.takes_more(
                self.settings, notice, age, time_left, self.queue_wait
            ):
                break
            for offer in self.pool.offers():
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


async def _main(paths: PathManager, job_name: str, requested_at: float, seconds: float) -> None:
    record, identity = read_record(paths), this_task()
    name = f"{job_name}.{identity.index}"
    running = asyncio.current_task()
    assert running
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, _cancel_once, running)
    runtime = Runtime.require(record.provision.runtime)
    view = view_for(
        record.settings, record.provision.image, record.data, [*record.hidden, paths.root]
    )
    if cpus := record.settings.slurm.cpus or (identity.job_id and identity.cpus):
        view = replace(view, variables={**view.variables, "OMP_NUM_THREADS": str(cpus)})
    usable = pacing.usable_seconds(seconds) if math.isfinite(seconds) else seconds
    with scratch_folder(record.settings.sandbox.scratch, paths.scratch) as scratch:
        async with Server(record.settings.llm) as server:
            allocation = Allocation(runtime, view, scratch)
            deadline = time.monotonic() + usable
            station = Station(paths, record, identity, allocation, server, usable, deadline)
            with suppress(asyncio.CancelledError):
                await Task(station, name, queue_wait=max(time.time() - requested_at, 0)).serve()
    Seats(paths).say_goodbye(name)


def _cancel_once(task: asyncio.Task[None]) -> None:
    if not task.cancelling():
        task.cancel()


if __name__ == "__main__":
    checkpoint, job, *times = sys.argv[1:]
    try:
        asyncio.run(_main(PathManager(Path(checkpoint)), job, *map(float, times)))
    except AriError as problem:
        sys.exit(str(problem))
