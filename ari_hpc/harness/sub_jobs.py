"""A node's side of its sub-jobs: asking for them, and waiting for them."""

import asyncio
import time
from dataclasses import dataclass, field

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.pool import Claim
from ari_hpc.checkpoint.sub_jobs import SubJob, Wish
from ari_hpc.harness.readings import MeasurementFailed
from ari_hpc.harness.workbench import ToolFailure, Workbench
from ari_hpc.sandbox.view import Mount
from ari_hpc.text import cut_middle

POLL_SECONDS = 1


def jobs_mount(paths: PathManager, claim: Claim) -> Mount:
    folder = SubJob(paths, claim, 0).folder.parent
    folder.mkdir(parents=True, exist_ok=True)
    return Mount(folder, "/jobs")


@dataclass
class SubJobs:
    bench: Workbench
    paths: PathManager
    claim: Claim
    most: int  # at once
    _jobs: list[SubJob] = field(default_factory=list)

    async def submit(self, command: str, minutes: float) -> str:
        if not 0 < minutes < 10**6:
            raise ToolFailure("`minutes` must be above 0.")
        if sum(_outcome(job) is None for job in self._jobs) >= self.most:
            raise ToolFailure(f"You may have {self.most} at once. Wait for one, or cancel it.")
        job = SubJob(self.paths, self.claim, len(self._jobs) + 1)
        self._jobs.append(job)
        try:
            async with self.bench.allocation.alone():
                files = await self.bench.series.look()
                await asyncio.to_thread(folders.store, files.sources, files.folder, job.given)
        except MeasurementFailed as failed:
            raise ToolFailure(failed.cause) from None
        atomic.write_model(job.request, Wish(command=command, seconds=60 * minutes))
        return f"Job {job.number} is requested."

    async def watch(self, number: int, seconds: float) -> str:
        job, deadline = self._job(number), time.monotonic() + seconds
        while (outcome := _outcome(job)) is None and time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS)
        return cut_middle(outcome or "It is queued or running.", self.bench.max_characters)

    async def cancel(self, number: int) -> str:
        self._job(number).request.unlink(missing_ok=True)
        return "Cancelled."

    def _job(self, number: int) -> SubJob:
        if not 1 <= number <= len(self._jobs):
            raise ToolFailure(f"There is no job {number}.")
        return self._jobs[number - 1]


def _outcome(job: SubJob) -> str | None:
    for file in (job.result, job.answer):
        if file.exists():
            return file.read_text(encoding="utf-8")
    return None if job.request.exists() else "It was cancelled."
