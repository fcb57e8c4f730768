"""Keeps a checkpoint to one coordinator, without locks.

Each coordinator creates the next numbered file in leases/; the highest number is in charge.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.journal import highest_lease
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.errors import AriError, BadInput
from ari_scheduler.contract import SchedulerError
from ari_scheduler.identity import this_job_id
from ari_scheduler.processes import Process
from ari_scheduler.slurm import SlurmScheduler

RENEW_SECONDS = 10
SILENCE_SECONDS = 120  # longer than NFS caches a file's time


class Holder(BaseModel):
    process: Process
    job_id: str | None
    checkpoint: Path  # a copy of the checkpoint has no coordinator


@dataclass(frozen=True)
class Lease:
    paths: PathManager
    number: int

    @property
    def file(self) -> Path:
        return self.paths.leases / str(self.number)

    @property
    def _cancel_request(self) -> Path:
        return self.file.with_suffix(".cancel")

    @property
    def is_released(self) -> bool:
        return not self.file.read_bytes()

    def live_holder(self) -> Holder | None:
        content = self.file.read_bytes()
        if not content:
            return None
        holder = Holder.model_validate_json(content)
        if holder.checkpoint != self.paths.root:
            return None
        if holder.process.is_here:
            return holder if holder.process.is_running_here() else None
        if holder.job_id and (alive := _job_is_alive(self.paths, holder.job_id)) is not None:
            return holder if alive else None
        return holder if time.time() - self.file.stat().st_mtime < SILENCE_SECONDS else None

    def renew(self) -> None:
        self.file.touch()

    def require_latest(self) -> None:
        if latest_lease(self.paths) != self:
            raise AriError("Another coordinator has taken over this run.")

    def request_cancel(self) -> None:
        self._cancel_request.touch()

    def cancel_is_requested(self) -> bool:
        return self._cancel_request.name in atomic.names_in(self.paths.leases)


def latest_lease(paths: PathManager) -> Lease | None:
    names = atomic.names_in(paths.leases) if paths.leases.is_dir() else []
    numbers = [int(name) for name in names if name.isdigit()]
    return Lease(paths, max(numbers)) if numbers else None


@contextmanager
def holding(paths: PathManager) -> Iterator[Lease]:
    lease = _acquire(paths)
    try:
        yield lease
    finally:
        os.truncate(lease.file, 0)  # works on a full disk too


def _acquire(paths: PathManager) -> Lease:
    paths.make_folders()
    holder = Holder(process=Process.of(os.getpid()), job_id=this_job_id(), checkpoint=paths.root)
    while True:
        latest = latest_lease(paths)
        if latest and (other := latest.live_holder()):
            raise BadInput(
                f"{paths.run_id} is running: process {other.process.pid} on {other.process.host}.",
                f"Wait for it, or end it with `ari-hpc cancel {paths.run_id}`.",
            )
        # A copy of the checkpoint may have lost leases/, whose files are empty.
        lease = Lease(paths, (latest.number if latest else highest_lease(paths.journal)) + 1)
        if atomic.create_once(lease.file, holder.model_dump_json()):
            return lease


def _job_is_alive(paths: PathManager, job_id: str) -> bool | None:
    """None if Slurm cannot say."""
    try:
        tasks = SlurmScheduler(paths.logs).queue([])
    except SchedulerError:
        return None
    return any(task.phase != "ended" and task.id == job_id for task in tasks)
