"""A node's sub-jobs: the files that describe one, the node's tools, and running the job."""

import asyncio
import time
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.pool import ClaimedTicket
from ari_hpc.domain.report import Text
from ari_hpc.harness.allocation import Allocation
from ari_hpc.harness.readings import MeasurementFailed
from ari_hpc.harness.workbench import ToolFailure, Workbench
from ari_hpc.sandbox.view import Mount
from ari_hpc.text import cut_middle

POLL_SECONDS = 1

MAX_OUTPUT_CHARACTERS = 100_000


class SubJobRequest(BaseModel):
    command: Text
    seconds: float


@dataclass(frozen=True)
class SubJob:
    paths: PathManager
    claim: ClaimedTicket
    number: int

    @classmethod
    def named(cls, paths: PathManager, name: str) -> "SubJob":
        claim, _, number = name.rpartition("@")
        return cls(paths, ClaimedTicket.named(claim), int(number))

    @property
    def name(self) -> str:
        return f"{self.claim.name}@{self.number}"

    @property
    def request(self) -> Path:
        """Holds a SubJobRequest. The node removes this file to cancel the job."""
        return self.paths.requests / self.name

    @property
    def folder(self) -> Path:
        return self.paths.sub_jobs / self.claim.name / str(self.number)

    @property
    def given(self) -> Path:
        return self.folder / "given"

    @property
    def work(self) -> Path:
        return self.folder / "work"

    @property
    def result(self) -> Path:
        """Holds the job's output and how it ended. The job writes it."""
        return self.folder / "result.txt"

    @property
    def answer(self) -> Path:
        """Holds the coordinator's message about a job that it refused or that died."""
        return self.folder / "answer.txt"


def jobs_mount(paths: PathManager, claim: ClaimedTicket) -> Mount:
    folder = SubJob(paths, claim, 0).folder.parent
    folder.mkdir(parents=True, exist_ok=True)
    return Mount(folder, "/jobs")


@dataclass
class SubJobs:
    bench: Workbench
    paths: PathManager
    claim: ClaimedTicket
    most: int  # how many jobs the node may have at once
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
                files = await self.bench.series.refresh()
                await asyncio.to_thread(folders.store, files.sources, files.folder, job.given)
        except MeasurementFailed as failed:
            raise ToolFailure(failed.cause) from None
        atomic.write_model(job.request, SubJobRequest(command=command, seconds=60 * minutes))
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


async def run_sub_job(job: SubJob, allocation: Allocation, max_bytes: int) -> None:
    request = SubJobRequest.model_validate_json(job.request.read_bytes())
    async with allocation.folder() as work:
        folders.copy(folders.walk(job.given), job.given, work)
        async with allocation.sandbox(work, [], {"ARI_CURRENT_NODE_ID": job.claim.id}) as sandbox:
            done = await sandbox.run(request.command, request.seconds)
        ending = done.over_limit or (
            f"stopped ({done.stopped_by})" if done.stopped_by else f"exit code {done.exit_code}"
        )
        try:
            folders.restore_permissions(work)
            await asyncio.to_thread(folders.store, folders.walk(work, max_bytes), work, job.work)
        except folders.TooLarge as excess:
            ending += f"; its files were not kept, for it left {excess}"
    atomic.write_text(
        job.result, f"{cut_middle(done.text, MAX_OUTPUT_CHARACTERS)}\n[{ending}]".lstrip()
    )
