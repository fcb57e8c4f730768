"""Works on one claimed ticket, and leaves a report or an interruption whatever happens."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.conditions import NotAsMeasured
from ari_hpc.checkpoint.pool import ClaimedTicket, NodeTicket, Pool, Ticket
from ari_hpc.clock import Clock
from ari_hpc.domain.report import Interrupter, Interruption, Ledger
from ari_hpc.errors import AriError, full_disk
from ari_hpc.llm.faults import ModelError, ModelUnavailable
from ari_hpc.logs import log
from ari_hpc.worker.confirm import confirm
from ari_hpc.worker.context import WorkerContext
from ari_hpc.worker.node import NodeAttempt

PAUSE_POLL_SECONDS = 2


TicketRunner = Callable[[WorkerContext, Ticket, ClaimedTicket, Ledger], Awaitable[None]]


async def run_ticket(
    context: WorkerContext, ticket: Ticket, claim: ClaimedTicket, ledger: Ledger
) -> None:
    if isinstance(ticket, NodeTicket):
        await NodeAttempt(context, ticket, claim, ledger).run()
    else:
        await confirm(context, ticket, context.paths.attempt(claim.name))


async def attempt(
    context: WorkerContext, runner: TicketRunner, claim: ClaimedTicket, *, is_first: bool
) -> bool:
    """Returns True if the task is fit to take another ticket."""
    pool, folder, clock = Pool(context.paths), context.paths.attempt(claim.name), context.clock
    ledger, began = Ledger(), clock.monotonic()
    log.info("%s: attempt %d begins.", claim.id, claim.attempt)
    try:
        folder.path.mkdir()
        ticket = pool.ticket(claim)
        not_after = ticket.not_after if isinstance(ticket, NodeTicket) else None
        async with asyncio.timeout(context.seconds_left) as limit:
            with _within_wall_time(pool, clock, not_after, limit):
                await runner(context, ticket, claim, ledger)
        log.info("%s is done, after %.1f s.", claim.id, clock.monotonic() - began)
    except (Exception, asyncio.CancelledError) as error:
        by, cause = _explain(error, context, is_first)
        if isinstance(error, TimeoutError) and context.seconds_left > 0:
            by, cause = "wall", "The run's wall time called it off."
        log.warning("%s is interrupted. %s", claim.id, cause)
        if by == "disk":
            folders.remove(folder.work)  # to make room for saying so
        with suppress(OSError):
            seconds = clock.monotonic() - began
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
    pool: Pool, clock: Clock, not_after: float | None, limit: asyncio.Timeout
) -> Iterator[None]:
    async def call_off(moment: float) -> None:
        """A pause or more budget may have put the moment off since the ticket was written."""
        while True:
            await asyncio.sleep(max(moment - clock.now(), 0))
            status = pool.status()
            moment = clock.now() + PAUSE_POLL_SECONDS if status.paused else status.not_after or 0
            if moment <= clock.now():
                limit.reschedule(0)
                return

    watch = asyncio.create_task(call_off(not_after)) if not_after else None
    try:
        yield
    finally:
        if watch:
            watch.cancel()


def _explain(
    error: BaseException, context: WorkerContext, is_first: bool
) -> tuple[Interrupter, str]:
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
        case OSError() if full := full_disk(error, context.allocation.scratch):
            # Another machine can stand in for one whose scratch disk is full.
            is_shared = full.folder.is_relative_to(context.paths.root)
            return "disk" if is_shared else "machine", str(full)
        case AriError() | OSError():
            return "machine", str(error)
    log.error("An unexpected error:", exc_info=error)
    return "machine", f"ari-hpc failed with {error!r}; the task's log has the details."
