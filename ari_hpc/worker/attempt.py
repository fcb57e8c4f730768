"""Works on one claimed ticket, and leaves an outcome whatever happens."""

import asyncio
import math
import time
import traceback
from contextlib import suppress

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.pool import Claim, Pool
from ari_hpc.checkpoint.report import Interrupter, Interruption
from ari_hpc.checkpoint.tickets import NodeTicket
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.errors import AriError
from ari_hpc.llm.faults import ModelError, ModelUnavailable
from ari_hpc.worker.confirm import confirm
from ari_hpc.worker.node import NodeAttempt
from ari_hpc.worker.publish import CheckpointFull
from ari_hpc.worker.station import Station


async def attempt(station: Station, claim: Claim, *, is_first: bool) -> bool:
    """True if the task is fit to take another."""
    pool, folder = Pool(station.paths), station.paths.attempt(claim.name)
    ledger, began = Ledger(), time.monotonic()
    print(f"{claim.id}: attempt {claim.attempt}", flush=True)
    try:
        folder.path.mkdir()
        ticket = pool.ticket(claim)
        not_after = ticket.not_after if isinstance(ticket, NodeTicket) else None
        wall_left = not_after - time.time() if not_after else math.inf
        async with asyncio.timeout(min(station.deadline - began, wall_left)):
            if isinstance(ticket, NodeTicket):
                await NodeAttempt(station, ticket, claim, ledger).run()
            else:
                await confirm(station, ticket, folder)
    except (Exception, asyncio.CancelledError) as error:
        by, cause = _explain(error, is_first)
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


def _explain(error: BaseException, is_first: bool) -> tuple[Interrupter, str]:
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
        case CheckpointFull():
            return "disk", str(error)
        case AriError() | OSError():
            return "machine", str(error)
    traceback.print_exception(error)
    return "machine", f"ari-hpc failed with {error!r}; the task's log has the details."
