"""Phase 1 of ORS: chooses where reproduce.sh runs, and has it run there in a sandbox."""

import asyncio
import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.paths import OrsFolder
from ari_hpc.checkpoint.record import ClusterLimits
from ari_hpc.cluster import admission, jobs, pacing, quota
from ari_hpc.cluster.single_job import SingleJob
from ari_hpc.errors import AriError, BadInput
from ari_hpc.ors.reproduction import Reproduction, ReproductionRequest, fingerprint
from ari_hpc.sandbox.provide import SandboxPlan
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.settings.policy import Policy
from ari_hpc.settings.schema import Place, Settings
from ari_hpc.text import log_tail
from ari_scheduler import Backend, open_scheduler
from ari_scheduler.commands import knows_a_cluster
from ari_scheduler.contract import Refused, Request

DEFAULT_SECONDS = 2 * 3600


@dataclass
class Reproducer:
    settings: Settings
    policies: Sequence[Policy]
    workspace: Path
    hidden: list[Path]
    say: Callable[[str], None]
    data: Path | None = None
    data_links: dict[str, Path] = field(default_factory=dict)
    seconds: float = DEFAULT_SECONDS  # unless `ors.timeout` is set
    # For a run: the longest job that it can pay for, and how it is charged core- and GPU-seconds.
    affordable_seconds: float = math.inf
    charge: Callable[[float, float], None] = lambda core_seconds, gpu_seconds: None
    job_names: dict[Backend, str] = field(default_factory=dict)  # of jobs that the run itself ends

    async def run(self, source: Path, folder: OrsFolder, *, retries: bool = True) -> Reproduction:
        """A script that has run through on the same files in the same way is not run again."""
        inputs = await asyncio.to_thread(fingerprint, source, self.settings)
        folder.logs.mkdir(parents=True, exist_ok=True)
        if found := _read(folder, inputs):
            if not (found.problem and retries):
                return found
            folder.request.unlink(missing_ok=True)
            folder.reproduction.unlink()
        earlier = (
            ReproductionRequest.model_validate_json(folder.request.read_bytes())
            if folder.request.exists()
            else None
        )
        if (
            earlier
            and earlier.inputs == inputs
            and await (job := self._job(earlier, folder)).is_under_way()
        ):
            return await self._wait_for(job, earlier, folder)
        if earlier:
            self._job(earlier, folder).cancel()
        request = await self._new_request(source.absolute(), inputs)
        atomic.write_model(folder.request, request)
        job = self._job(request, folder)
        self._charge(request, pacing.task_seconds_for(request.seconds))
        try:
            await job.submit()
        except Refused as error:
            self._charge(request, -pacing.task_seconds_for(request.seconds))
            raise admission.as_user_error(error) from None
        where = f"as Slurm job {job.job.id}" if request.place == "slurm" else "on this machine"
        self.say(f"reproduce.sh runs {where}.")
        return await self._wait_for(job, request, folder)

    async def _wait_for(
        self, job: SingleJob, request: ReproductionRequest, folder: OrsFolder
    ) -> Reproduction:
        try:
            await job.wait(lambda: _read(folder, request.inputs) is not None)
        except asyncio.CancelledError:
            if _backend(request.place) not in self.job_names:
                job.cancel()
            raise
        if (found := _read(folder, request.inputs)) is None:
            said = log_tail(folder.logs / f"{job.job.name}.0.log")
            raise AriError(f"The job ended before reproduce.sh did. {said}".strip(), "Try again.")
        used = pacing.task_seconds_for(max(found.seconds, 1))
        self._charge(request, min(used - pacing.task_seconds_for(request.seconds), 0))
        return found

    async def _new_request(self, source: Path, inputs: str) -> ReproductionRequest:
        """Chooses the first place that exists. What a cluster refuses is not tried here."""
        named = self.settings.ors.place
        places: tuple[Place, ...] = get_args(Place) if named == "auto" else (named,)
        place = next(filter(self._is_there, places), "apptainer" if named == "auto" else named)
        if named != "auto" and not self._is_there(place):
            lacking = {
                "local": "bubblewrap",
                "docker": "Docker with a `docker://` image in `sandbox.image`",
            }
            raise BadInput(
                f"`ors.place` is {place}, but {lacking.get(place, place)} is not there.",
                "Set it to `auto`.",
            )
        settings = admission.permit(
            self._for_place(place),
            self.policies,
            _backend(place),
            "job" if place == "slurm" else "here",
        )
        limits = await asyncio.to_thread(
            admission.cluster_limits, settings, self.policies, _backend(place), "here"
        )
        seconds = self._seconds(quota.narrow(settings, self.policies, limits)[0], limits)
        plan = SandboxPlan(settings, self.data, self.hidden, self.data_links)
        await plan.resolve(self.workspace, self.say, in_docker=place == "docker")
        plan.provision.fit = limits
        return ReproductionRequest(
            inputs=inputs,
            source=source,
            place=place,
            seconds=seconds,
            settings=settings,
            provision=plan.provision,
            data=self.data,
            data_links=self.data_links,
            hidden=self.hidden,
        )

    def _is_there(self, place: Place) -> bool:
        sandbox = self.settings.sandbox
        if place == "slurm":
            return knows_a_cluster()
        if place == "local":
            return sandbox.runtime == "none" or bool(Runtime.find("bubblewrap"))
        if self.settings.ors.place == "auto" and sandbox.runtime not in ("auto", place):
            return False
        if place == "docker":  # no policy can list it
            is_allowed = all(policy.sandbox.runtimes is None for policy in self.policies)
            return (
                is_allowed
                and sandbox.image.startswith("docker://")
                and bool(Runtime.find("docker"))
            )
        return bool(Runtime.find(place))

    def _for_place(self, place: Place) -> Settings:
        """`local` is bubblewrap, unless the user has asked for no sandbox."""
        sandbox = self.settings.sandbox
        own = {"local": "none" if sandbox.runtime == "none" else "bubblewrap", "singularity": place}
        runtime = own.get(
            place, "apptainer" if self.settings.ors.place == "apptainer" else sandbox.runtime
        )
        return self.settings.model_copy(
            update={"sandbox": sandbox.model_copy(update={"runtime": runtime})}
        )

    def _seconds(self, settings: Settings, limits: ClusterLimits) -> float:
        gpus, budget = settings.slurm.gpu_count, settings.budget
        paid_for = (
            3600 * hours / each
            for hours, each in ((budget.core_hours, limits.task_cpus), (budget.gpu_hours, gpus))
            if hours and each
        )
        longest = min(limits.max_task_seconds or math.inf, self.affordable_seconds, *paid_for)
        if longest < quota.SHORTEST_JOB_SECONDS:
            raise AriError(
                "The budget of hours does not pay for a reproduction.",
                "Raise it, and run `ari-hpc ors run`.",
            )
        usable = pacing.usable_seconds(60 * (longest // 60)) if longest < math.inf else longest
        return min(settings.ors.timeout or self.seconds, usable)

    def _charge(self, request: ReproductionRequest, seconds: float) -> None:
        """The job's whole time is paid ahead, and what it leaves is given back."""
        cores, gpus = request.provision.fit.task_cpus, request.settings.slurm.gpu_count
        self.charge(seconds * cores, seconds * gpus)

    def _job(self, request: ReproductionRequest, folder: OrsFolder) -> SingleJob:
        settings, backend, limits = request.settings, _backend(request.place), request.provision.fit
        own_name = f"ari-ors-{hashlib.sha256(bytes(folder.path)).hexdigest()[:6]}-0"
        job_request = Request(
            name=self.job_names.get(backend, own_name),
            module="ari_hpc.ors.reproduce_job",
            arguments=[str(folder.path)],
            count=1,
            resources=jobs.task_resources(settings, pacing.task_seconds_for(request.seconds)),
            setup=jobs.setup_lines(settings),
        )
        job = SingleJob(
            open_scheduler(backend, folder.logs), job_request, is_patient=True, say=self.say
        )
        if backend == "slurm":
            job.poll_seconds, job.user_quota = limits.poll_seconds(settings), limits.user_quota
            job.file_delay = settings.slurm.file_delay
        return job


def _backend(place: Place) -> Backend:
    return "slurm" if place == "slurm" else "local"


def _read(folder: OrsFolder, inputs: str) -> Reproduction | None:
    if folder.reproduction.name not in atomic.names_in(folder.path):
        return None
    found = Reproduction.model_validate_json(folder.reproduction.read_bytes())
    return found if found.inputs == inputs else None
