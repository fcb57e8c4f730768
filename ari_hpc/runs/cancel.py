"""Ends a run's coordinator and all of its jobs, from outside."""

import asyncio
import time

from ari_hpc.checkpoint.lease import holding, latest_lease
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.pool import PoolStatus
from ari_hpc.cluster.jobs import cancel_awaited_head
from ari_hpc.coordinator.job_manager import JobManager
from ari_hpc.coordinator.run import Observer, open_live_run
from ari_hpc.domain.events import Stopped
from ari_hpc.errors import AriError
from ari_scheduler.contract import SchedulerError

CANCEL_WAIT_SECONDS = 180


def cancel(paths: PathManager, observer: Observer) -> None:
    """A run that has already ended keeps its state, and loses any job that it still has."""
    try:
        _ask_coordinator_to_stop(paths)
        had_head = cancel_awaited_head(paths)
        _ask_coordinator_to_stop(paths)  # that job may have been just starting
        with holding(paths) as lease, open_live_run(lease, observer) as run:
            asyncio.run(JobManager(run).dismiss_all(gently=False))
            if had_head or run.state.ending is None:
                run.pool.set_status(PoolStatus(closed=True))
                run.commit(Stopped(state="cancelled"))
    except SchedulerError as error:
        raise AriError(f"Slurm did not cancel the run's jobs: {error}", "Try again.") from None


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
