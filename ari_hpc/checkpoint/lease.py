"""Keeps a checkpoint to one coordinator, without locks.

Each coordinator creates the next numbered file in leases/; the highest number is in charge.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.journal import highest_lease
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.errors import AriError, BadInput
from ari_scheduler import contract, open_scheduler
from ari_scheduler.contract import Job, SchedulerError
from ari_scheduler.output import explain_reason
from ari_scheduler.processes import Process, this_job_id

RENEW_SECONDS = 10
SILENCE_SECONDS = 120  # longer than NFS caches a file's time

UNANSWERED_SECONDS = 180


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
        if holder.job_id and (alive := _job_is_alive(holder.job_id)) is not None:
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


def _job_is_alive(job_id: str) -> bool | None:
    """Returns None if Slurm cannot say."""
    try:
        tasks = open_scheduler("slurm").queue([])
    except SchedulerError:
        return None
    return any(task.phase != "ended" and task.id == job_id for task in tasks)


class QueuedHead(BaseModel):
    """`head_job.json`: the head job that is to take the next lease."""

    job: Job
    lease_number: int  # of the lease that it will take
    at: float = Field(default_factory=time.time)

    def why_it_waits(self) -> str | None:
        """Returns None if the job is gone."""
        try:
            tasks = contract.tasks_of(open_scheduler("slurm"), [self.job])
        except SchedulerError as error:
            return f"Slurm does not answer: {error}"
        for task in tasks:
            if task.phase == "queued":
                return f"The head job waits: {explain_reason(task.reason)}."
            if task.phase != "ended":
                return "The head job is starting."
        is_unanswered = not tasks and self.job.id is None
        is_recent = time.time() - self.at < UNANSWERED_SECONDS
        return "Slurm has not confirmed the head job." if is_unanswered and is_recent else None


def awaited_head(paths: PathManager) -> QueuedHead | None:
    """Returns the head job that was submitted and has not taken over, if there is one."""
    try:
        head = QueuedHead.model_validate_json(paths.head_job.read_bytes())
    except FileNotFoundError:
        return None
    is_own = head.job.name.startswith(paths.job_prefix)
    return head if is_own and head.lease_number == next_lease_number(paths) else None


def next_lease_number(paths: PathManager) -> int:
    lease = latest_lease(paths)
    return lease.number + 1 if lease else 1
