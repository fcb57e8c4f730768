"""The coordinator's life, from taking over a checkpoint to leaving it in order."""

import asyncio
import errno
import signal
import socket
import time
from contextlib import closing, suppress

from ari_hpc.checkpoint.events import Started
from ari_hpc.checkpoint.journal import Journal
from ari_hpc.checkpoint.lease import RENEW_SECONDS, Lease
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.coordinator.ending import wind_down
from ari_hpc.coordinator.fleet import Fleet
from ari_hpc.coordinator.growth import Growth
from ari_hpc.coordinator.intake import Intake
from ari_hpc.coordinator.results import Results
from ari_hpc.coordinator.run import Observer, Run, Stop
from ari_hpc.coordinator.state import RunState
from ari_hpc.errors import AriError
from ari_hpc.llm.faults import ModelUnavailable
from ari_hpc.llm.server import Server

LEASE_CHECK_SECONDS = 0.5


async def coordinate(lease: Lease, record: RunRecord, observer: Observer) -> Stop:
    """Any other error leaves the tasks running, as a crash would, for `resume` to adopt."""
    with closing(Journal(lease.paths.journal)) as journal:
        run = Run(lease.paths, record, RunState.replay(lease.paths, record), journal, observer)
        fleet = Fleet(run)
        stop = await _search(run, fleet, lease)
        await wind_down(run, fleet, stop)
        return stop


async def _search(run: Run, fleet: Fleet, lease: Lease) -> Stop:
    signalled = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    try:
        async with Server(run.settings.llm) as server, asyncio.TaskGroup() as group:
            run.log(Started(host=socket.gethostname()))
            intake = Intake(run, Results(run, server), group.create_task)
            intake.recover()
            group.create_task(Growth(run, server, group.create_task).keep_growing())
            group.create_task(intake.keep_collecting())
            group.create_task(fleet.keep_seating())
            group.create_task(fleet.keep_queueing())
            await _hold(lease, signalled)
    except ExceptionGroup as errors:
        return _as_stop(errors.exceptions[0])
    raise AssertionError("the search ends only by raising")


async def _hold(lease: Lease, signalled: asyncio.Event) -> None:
    renewed = time.monotonic()
    while not signalled.is_set() and not lease.cancel_is_requested():
        if time.monotonic() - renewed > RENEW_SECONDS:
            if lease.is_superseded():
                raise AriError("Another coordinator has taken over this run.")
            lease.renew()
            renewed = time.monotonic()
        with suppress(TimeoutError):
            await asyncio.wait_for(signalled.wait(), LEASE_CHECK_SECONDS)
    raise Stop("cancelled")


def _as_stop(error: Exception) -> Stop:
    if isinstance(error, Stop):
        return error
    if isinstance(error, ModelUnavailable):
        return Stop("paused", error.cause, error.fix)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Stop(
            "paused", f"The checkpoint cannot be written: {error.strerror}.", "Free some room."
        )
    raise error
