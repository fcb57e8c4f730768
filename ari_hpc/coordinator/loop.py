"""The coordinator's life, from taking over a checkpoint to leaving it in order."""

import asyncio
import signal
import socket
from contextlib import suppress

from ari_hpc.checkpoint.lease import RENEW_SECONDS, Lease
from ari_hpc.checkpoint.pool import PoolStatus
from ari_hpc.clock import Clock
from ari_hpc.cluster.jobs import cancel_awaited_head
from ari_hpc.coordinator import budgets, steering
from ari_hpc.coordinator.autoscaler import Autoscaler
from ari_hpc.coordinator.collector import ResultCollector
from ari_hpc.coordinator.growth import TreeGrower
from ari_hpc.coordinator.head_job import HeadJob
from ari_hpc.coordinator.job_manager import JobManager
from ari_hpc.coordinator.research import Research
from ari_hpc.coordinator.run import (
    LiveRun,
    Observer,
    Outcome,
    Stop,
    background_tasks,
    first_result,
    open_live_run,
)
from ari_hpc.coordinator.stages import write_and_grade
from ari_hpc.coordinator.tickets import TicketPublisher
from ari_hpc.domain.events import HandedOver, SearchClosed, Started, Stopped
from ari_hpc.errors import AriError, full_disk
from ari_hpc.llm.faults import ModelUnavailable
from ari_hpc.llm.server import Server
from ari_hpc.logs import log
from ari_hpc.memory.stores import RunMemory, keep_indexing
from ari_hpc.memory.verification import write_verified_context
from ari_scheduler.contract import Scheduler, SchedulerError
from ari_scheduler.processes import this_job_id

LISTEN_SECONDS = 1
WALL_MARGIN_SECONDS = 1


async def search(run: LiveRun, job_manager: JobManager, server: Server) -> Outcome:
    """The tree search. Whatever waits for a model or for Slurm runs beside this loop."""
    async with background_tasks() as spawn:
        results = ResultCollector(run, server, spawn)
        results.recover()
        steering.apply_requests(run)
        tickets, research = TicketPublisher(run), Research(run, server)
        grower = TreeGrower(run, server, tickets, spawn)
        spawn(research.keep_guiding())  # ideas, the contract, and what to do at a stall
        spawn(Autoscaler(run, job_manager, tickets).keep_tasks_queued())
        if run.settings.memory.backend == "letta":
            spawn(keep_indexing(RunMemory.of(run.paths, run.record), run.tree, run.observer.say))

        while True:
            job_manager.sync_worker_slots()  # which tasks have started or left
            results.collect()  # each report is judged, and becomes a finished node
            tickets.post_status()
            grower.withdraw_unwanted()
            if not run.state.paused:
                grower.withdraw_overtaken()
                grower.switch_idea_if_stalled()
                grower.choose_parents()  # best first, until the width is full
                grower.confirm_if_due()  # at the end, the leaders are measured again
                grower.ask_planner()  # for each new child's direction
                tickets.offer_planned_work()  # a task will claim it
            research.write_decisions()
            if not (run.state.paused or run.tree.unfinished or run.tree.awaits_research):
                return run.search_outcome()
            await run.wait_for_event()


async def coordinate(
    lease: Lease,
    observer: Observer,
    *,
    is_successor: bool = False,
    clock: Clock | None = None,
    scheduler: Scheduler | None = None,
    server: Server | None = None,
) -> Outcome | None:
    """Returns None if a successor goes on. An error leaves the tasks running, as a crash would."""
    with open_live_run(lease, observer, clock) as run:
        job_manager = JobManager(run, scheduler)
        job_id = this_job_id() if run.record.head == "job" else None
        head = HeadJob(run, job_manager, job_id) if job_id else None
        cpus = head.cpus if head else 0
        run.commit(Started(host=socket.gethostname(), is_successor=is_successor, head_cpus=cpus))
        if not is_successor:
            run.commit(SearchClosed(reason=None))  # reopens it: budgets may have been raised
        outcome = await _lead(run, job_manager, lease, head, server)
        if head:
            head.refund()
        if outcome:
            await wind_down(run, job_manager, outcome)
        else:
            run.commit(HandedOver())
        return outcome


async def _lead(
    run: LiveRun, job_manager: JobManager, lease: Lease, head: HeadJob | None, server: Server | None
) -> Outcome | None:
    """Does the run's work until that is done, or until something else ends it."""
    signals: asyncio.Queue[signal.Signals] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    try:
        async with server or Server(run.settings.llm, run.paths.relay) as server:
            return await first_result(
                _search_and_write(run, job_manager, server),
                _wait_for_cancel(run, job_manager, lease),
                _wait_for_signal(signals, head),
                *([head.keep_paid(), head.hand_over_in_time()] if head else []),
            )
    except Stop as stop:
        return stop.outcome
    except ModelUnavailable as error:
        return Outcome("paused", error.cause, error.fix)
    except OSError as error:
        if full := full_disk(error, run.paths.root):
            return Outcome("paused", full.cause, full.fix)
        raise


async def _search_and_write(run: LiveRun, job_manager: JobManager, server: Server) -> Outcome:
    outcome = await first_result(search(run, job_manager, server), _wait_for_wall_time(run))
    if outcome.state == "finished" and (until := run.settings.stages.until) != "search":
        if run.tasks.live:  # else the only job may be a reproduction, which is to go on
            await _dismiss_tasks(run, job_manager, gently=True)
        try:
            await write_and_grade(run, server, until)
        except ModelUnavailable:
            raise
        except AriError as error:
            return Outcome("failed", error.cause, error.fix)
    return outcome


async def _wait_for_wall_time(run: LiveRun) -> Outcome:
    """Closes the search early enough for the confirmation, and returns when all time is spent."""
    spent = "`budget.wall` is spent"
    while budgets.wall_left(run.state, run.record, now := run.clock.now()) >= WALL_MARGIN_SECONDS:
        if run.tree.is_searching and budgets.search_time_left(run.state, run.record, now) <= 0:
            run.commit(SearchClosed(reason=spent))
        if run.settings.budget.wall:
            await asyncio.sleep(WALL_MARGIN_SECONDS)
        else:
            await run.clock.sleep_between_checks(LISTEN_SECONDS)  # `steer` may yet set one
    return run.search_outcome(spent)


async def _wait_for_cancel(run: LiveRun, job_manager: JobManager, lease: Lease) -> Outcome:
    """Meanwhile it takes in what the user steers, and keeps the lease."""
    renewed = run.clock.monotonic()
    while not lease.cancel_is_requested():
        if steering.apply_requests(run):
            job_manager.poll_soon()
        if run.clock.monotonic() - renewed > RENEW_SECONDS:
            lease.require_latest()
            lease.renew()
            renewed = run.clock.monotonic()
        await run.clock.sleep_between_checks(LISTEN_SECONDS)
    log.info("The user has asked to cancel the run.")
    return Outcome("cancelled")


async def _wait_for_signal(
    signals: asyncio.Queue[signal.Signals], head: HeadJob | None
) -> Outcome | None:
    received = await signals.get()
    log.warning("The coordinator got %s.", received.name)
    return await head.on_sigterm() if head and received == signal.SIGTERM else Outcome("cancelled")


async def wind_down(run: LiveRun, job_manager: JobManager, outcome: Outcome) -> None:
    with suppress(OSError, SchedulerError):  # a successor that is missed finds the run over
        await job_manager.in_thread(lambda: cancel_awaited_head(run.paths))
    await _dismiss_tasks(run, job_manager, gently=outcome.state == "finished")
    with suppress(OSError):
        if outcome.state == "finished":
            write_verified_context(run.paths, run.tree)
        run.commit(Stopped(state=outcome.state, reason=str(outcome)))


async def _dismiss_tasks(run: LiveRun, job_manager: JobManager, *, gently: bool) -> None:
    # On a full disk nothing can be written, but the jobs must still end.
    with suppress(OSError):
        run.pool.set_status(PoolStatus(closed=True))
    with suppress(OSError):
        try:
            await job_manager.dismiss_all(gently=gently)
        except SchedulerError as error:
            log.error(problem := f"Slurm did not cancel the tasks: {error}")
            run.observer.say(f"{problem}\nUse `ari-hpc cancel` later.")
