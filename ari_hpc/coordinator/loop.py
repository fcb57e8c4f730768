"""The coordinator's life, from taking over a checkpoint to leaving it in order."""

import asyncio
import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

from ari_hpc.checkpoint.events import HandedOver, SearchClosed, Started
from ari_hpc.checkpoint.lease import RENEW_SECONDS, Lease
from ari_hpc.coordinator import steering
from ari_hpc.coordinator.dispatch.fleet import Fleet
from ari_hpc.coordinator.dispatch.seating import keep_seating
from ari_hpc.coordinator.dispatch.staffing import Staffing
from ari_hpc.coordinator.dispatch.sub_jobs import serve_sub_jobs
from ari_hpc.coordinator.dispatch.succession import Succession
from ari_hpc.coordinator.dispatch.turns import Turns
from ari_hpc.coordinator.dispatch.watch import Watch
from ari_hpc.coordinator.ending import dismiss_tasks, wind_down
from ari_hpc.coordinator.growth import Growth
from ari_hpc.coordinator.indexing import keep_indexing
from ari_hpc.coordinator.intake import Intake
from ari_hpc.coordinator.meter import Meter
from ari_hpc.coordinator.offers import Offers
from ari_hpc.coordinator.publishing import publish
from ari_hpc.coordinator.research import Research
from ari_hpc.coordinator.results import Results
from ari_hpc.coordinator.run import HandOver, Observer, Stop, opened
from ari_hpc.errors import AriError, full_disk
from ari_hpc.llm.faults import ModelUnavailable
from ari_hpc.llm.server import Server
from ari_scheduler.identity import this_job_id

LISTEN_SECONDS = 1


async def coordinate(
    lease: Lease, observer: Observer, *, is_successor: bool = False
) -> Stop | None:
    """None if the run was handed over. An error leaves the tasks running, as a crash would."""
    with opened(lease, observer) as run:
        fleet, meter = Fleet(run), Meter(run)
        job_id = this_job_id() if run.record.head == "job" else None
        cpus = int(os.environ.get("SLURM_CPUS_ON_NODE", 1)) if job_id else 0
        run.log(Started(host=socket.gethostname(), is_successor=is_successor, head_cpus=cpus))
        if not is_successor:
            run.log(SearchClosed(reason=None))  # budgets and limits may have been raised
        ending = await _lead(fleet, meter, lease, Succession(fleet, job_id) if job_id else None)
        with suppress(OSError):
            meter.refund()
        if isinstance(ending, HandOver):
            run.log(HandedOver())
            return None
        await wind_down(run, fleet, ending)
        return ending


async def _lead(
    fleet: Fleet, meter: Meter, lease: Lease, succession: Succession | None
) -> Stop | HandOver:
    run = fleet.run
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    try:
        async with (
            Server(run.settings.llm, run.paths.relay) as server,
            asyncio.TaskGroup() as group,
        ):
            spawn = group.create_task
            spawn(_work(fleet, meter, server))
            spawn(meter.keep_head_paid())
            spawn(_listen(fleet, lease))
            if succession:
                spawn(succession.hand_over_in_time())
            is_sigterm = await signals.get() == signal.SIGTERM
            raise await succession.on_sigterm() if succession and is_sigterm else Stop("cancelled")
    except ExceptionGroup as errors:
        return _as_ending(errors.exceptions[0], run.paths.root)
    except OSError as error:
        return _as_ending(error, run.paths.root)


async def _work(fleet: Fleet, meter: Meter, server: Server) -> None:
    """Ends only by raising how the run ends."""
    run, ending = fleet.run, await _search(fleet, meter, server)
    if ending.state == "finished" and (until := run.settings.stages.until) != "search":
        if run.tasks.live:  # else the only job may be a reproduction, which is to go on
            await dismiss_tasks(run, fleet, gently=True)
        try:
            await publish(run, server, until)
        except ModelUnavailable:
            raise
        except AriError as error:
            raise Stop("failed", error.cause, error.fix) from None
    raise ending


async def _search(fleet: Fleet, meter: Meter, server: Server) -> Stop:
    run = fleet.run
    try:
        async with asyncio.TaskGroup() as group:
            spawn = group.create_task
            intake = Intake(run, Results(run, server), spawn)
            intake.recover()
            steering.obey(run)
            offers = Offers(run)
            spawn(Research(run, server).keep_guiding())
            spawn(Growth(run, server, offers, spawn).keep_growing())
            spawn(intake.keep_collecting())
            spawn(keep_seating(fleet))
            spawn(_keep_queueing(fleet, offers))
            spawn(meter.keep_within_wall_time())
            if run.settings.memory.backend == "letta":
                spawn(keep_indexing(run))
    except ExceptionGroup as errors:
        if isinstance(first := errors.exceptions[0], Stop):
            return first
        raise first from first.__cause__
    raise AssertionError("growing ends by raising")


async def _keep_queueing(fleet: Fleet, offers: Offers) -> None:
    """One after the other, so that no poll is older than a submission that it does not show."""
    turns = Turns(fleet)
    watch, staffing = Watch(fleet, turns), Staffing(fleet, turns, offers)
    while True:
        if watch.is_due():
            await watch.poll()
        await staffing.top_up()
        if fleet.run.settings.slurm.sub_jobs:
            await serve_sub_jobs(fleet)
        await fleet.run.pause()


async def _listen(fleet: Fleet, lease: Lease) -> None:
    renewed = time.monotonic()
    while not lease.cancel_is_requested():
        fleet.has_news |= steering.obey(fleet.run)
        if time.monotonic() - renewed > RENEW_SECONDS:
            lease.require_latest()
            lease.renew()
            renewed = time.monotonic()
        await asyncio.sleep(LISTEN_SECONDS)
    raise Stop("cancelled")


def _as_ending(error: Exception, checkpoint: Path) -> Stop | HandOver:
    if isinstance(error, Stop | HandOver):
        return error
    if isinstance(error, ModelUnavailable):
        return Stop("paused", error.cause, error.fix)
    if full := full_disk(error, checkpoint):
        return Stop("paused", full.cause, full.fix)
    raise error
