"""Ends a run's jobs, from inside its coordinator or from outside."""

import asyncio
import time
from contextlib import suppress

from ari_hpc.checkpoint.events import Stopped
from ari_hpc.checkpoint.lease import Lease, holding, latest_lease
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.tickets import Notice
from ari_hpc.coordinator.dispatch.fleet import Fleet
from ari_hpc.coordinator.dispatch.head import cancel_awaited_head
from ari_hpc.coordinator.run import Observer, Run, Stop, opened
from ari_hpc.errors import AriError
from ari_hpc.memory.verification import write_verified_context
from ari_scheduler.contract import SchedulerError

CANCEL_WAIT_SECONDS = 180


async def wind_down(run: Run, fleet: Fleet, stop: Stop) -> None:
    with suppress(OSError, SchedulerError):  # a successor that is missed finds the run over
        await fleet.ask(lambda: cancel_awaited_head(run.paths))
    await dismiss_tasks(run, fleet, gently=stop.state == "finished")
    with suppress(OSError):
        if stop.state == "finished":
            write_verified_context(run.paths, run.tree)
        run.log(Stopped(state=stop.state, reason=str(stop)))


async def dismiss_tasks(run: Run, fleet: Fleet, *, gently: bool) -> None:
    # On a full disk nothing can be written, but the jobs must still end.
    with suppress(OSError):
        run.pool.post(Notice(closed=True))
    with suppress(OSError):
        try:
            await fleet.dismiss(gently=gently)
        except SchedulerError as error:
            run.observer.say(
                f"Slurm did not cancel the tasks: {error}\nUse `ari-hpc cancel` later."
            )


def cancel(paths: PathManager, observer: Observer) -> None:
    """A run that has already ended keeps its state, and loses any job that it still has."""
    try:
        _ask_coordinator_to_stop(paths)
        had_head = cancel_awaited_head(paths)
        _ask_coordinator_to_stop(paths)  # that job may have been just starting
        with holding(paths) as lease, opened(lease, observer) as run:
            asyncio.run(Fleet(run).dismiss(gently=False))
            if had_head or run.state.ending is None:
                run.pool.post(Notice(closed=True))
                run.log(Stopped(state="cancelled"))
    except SchedulerError as error:
        raise AriError(f"Slurm did not cancel the run's jobs: {error}", "Try again.") from None


def end_from_outside(lease: Lease, stop: Stop, observer: Observer) -> None:
    """For one who holds the lease, and is not coordinating."""
    with opened(lease, observer) as run:
        asyncio.run(wind_down(run, Fleet(run), stop))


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
