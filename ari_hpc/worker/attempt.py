"""Works on one claimed ticket, and leaves an outcome whatever happens."""

import asyncio
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.conditions import NotAsMeasured
from ari_hpc.checkpoint.pool import Claim, Pool
from ari_hpc.checkpoint.report import Interrupter, Interruption
from ari_hpc.checkpoint.tickets import NodeTicket
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.errors import AriError, full_disk
from ari_hpc.llm.faults import ModelError, ModelUnavailable
from ari_hpc.worker.confirm import confirm
from ari_hpc.worker.node import NodeAttempt
from ari_hpc.worker.station import Station

PAUSE_POLL_SECONDS = 2


async def attempt(station: Station, claim: Claim, *, is_first: bool) -> bool:
    """True if the task is fit to take another."""
    pool, folder = Pool(station.paths), station.paths.attempt(claim.name)
    ledger, began = Ledger(), time.monotonic()
    print(f"{claim.id}: attempt {claim.attempt}", flush=True)
    try:
        folder.path.mkdir()
        ticket = pool.ticket(claim)
        async with asyncio.timeout(station.deadline - began) as limit:
            if isinstance(ticket, NodeTicket):
                with _within_wall_time(pool, ticket.not_after, limit):
                    await NodeAttempt(station, ticket, claim, ledger).run()
            else:
                await confirm(station, ticket, folder)
    except (Exception, asyncio.CancelledError) as error:
        by, cause = _explain(error, station, is_first)
        if isinstance(error, TimeoutError) and time.monotonic() < station.deadline:
            by, cause = "wall", "The run's wall time called it off."
        print(f"{claim.id}: {cause}", flush=True)
        if by == "disk":
            folders.remove(folder.work)  # to make room for saying so
        with suppress(OSError):
            seconds = time.monotonic() - began
            outcome = Interruption(by=by, cause=cause, seconds=seconds, tokens=ledger)
            atomic.write_model(folder.interruption, outcome)
        if isinstance(error, asyncio.CancelledError):
            raise
        return by in ("request", "wall")
    finally:
        pool.hand_in(claim)
    return True


@contextmanager
def _within_wall_time(
    pool: Pool, not_after: float | None, limit: asyncio.Timeout
) -> Iterator[None]:
    async def call_off(moment: float) -> None:
        """A pause or more budget may have put the moment off since the ticket was written."""
        while True:
            await asyncio.sleep(max(moment - time.time(), 0))
            notice = pool.notice()
            moment = time.time() + PAUSE_POLL_SECONDS if notice.paused else notice.not_after or 0
            if moment <= time.time():
                limit.reschedule(0)
                return

    watch = asyncio.create_task(call_off(not_after)) if not_after else None
    try:
        yield
    finally:
        if watch:
            watch.cancel()


def _explain(error: BaseException, station: Station, is_first: bool) -> tuple[Interrupter, str]:
    match error:
        case asyncio.CancelledError():
            return "signal", "Its task was ended."
        case TimeoutError() if is_first:
            return "machine", "It does not fit in a task's time. Raise `slurm.time`."
        case TimeoutError():
            return "task_time", "Its task's time ran out."
        case ModelUnavailable():
            return "model", str(error)
        case ModelError():
            return "request", str(error)
        case NotAsMeasured():
            return "changed", str(error)
        case OSError() if full := full_disk(error, station.allocation.scratch):
            # Another machine can stand in for one whose scratch disk is full.
            is_shared = full.folder.is_relative_to(station.paths.root)
            return "disk" if is_shared else "machine", str(full)
        case AriError() | OSError():
            return "machine", str(error)
    traceback.print_exception(error)
    return "machine", f"ari-hpc failed with {error!r}; the task's log has the details."
