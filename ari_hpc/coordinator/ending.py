"""Ends a run's jobs, from inside its coordinator or from outside."""

import asyncio
import time
from contextlib import closing, suppress

from ari_hpc.checkpoint.events import Stopped
from ari_hpc.checkpoint.journal import Journal
from ari_hpc.checkpoint.lease import holding, latest_lease
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import read_record
from ari_hpc.checkpoint.tickets import Notice
from ari_hpc.coordinator.fleet import Fleet
from ari_hpc.coordinator.head import awaited_head
from ari_hpc.coordinator.run import Observer, Run, Stop
from ari_hpc.coordinator.state import RunState
from ari_hpc.errors import AriError
from ari_scheduler.contract import SchedulerError
from ari_scheduler.slurm import SlurmScheduler

CANCEL_WAIT_SECONDS = 180


async def wind_down(run: Run, fleet: Fleet, stop: Stop) -> None:
    # On a full disk nothing can be written, but the jobs must still end.
    with suppress(OSError):
        run.pool.post(Notice(closed=True))
    with suppress(OSError):
        await fleet.dismiss(gently=stop.state == "finished")
        run.log(Stopped(state=stop.state, reason=str(stop)))


def cancel(paths: PathManager, observer: Observer) -> None:
    """A run that has already ended is left as it is."""
    head = awaited_head(paths)
    if head:
        try:
            SlurmScheduler(paths.logs).cancel([head.job])
        except SchedulerError as error:
            raise AriError(f"Slurm did not cancel the head job: {error}", "Try again.") from None
    _ask_coordinator_to_stop(paths)
    record = read_record(paths)
    with holding(paths), closing(Journal(paths.journal)) as journal:
        state = RunState.replay(paths, record)
        if head or state.ending is None:
            run = Run(paths, record, state, journal, observer)
            asyncio.run(wind_down(run, Fleet(run), Stop("cancelled")))


def _ask_coordinator_to_stop(paths: PathManager) -> None:
    began = time.monotonic()
    while (lease := latest_lease(paths)) and (holder := lease.live_holder()):
        lease.request_cancel()
        waited = time.monotonic() - began
        if waited > CANCEL_WAIT_SECONDS:
            raise AriError(
                f"Process {holder.process.pid} on {holder.process.host} does not stop.",
                "Kill it, and cancel again.",
            )
        time.sleep(0.1 + waited / 4)
