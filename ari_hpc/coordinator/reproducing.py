"""Phase 1 of ORS: chooses where reproduce.sh runs, and has it run there in a sandbox."""

import asyncio
import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.paths import OrsFolder, PathManager
from ari_hpc.checkpoint.record import Backend, Fit, Provision
from ari_hpc.checkpoint.reproduction import Order, Reproduction
from ari_hpc.coordinator import admission, pacing, quota
from ari_hpc.coordinator.dispatch import jobs
from ari_hpc.coordinator.dispatch.one_job import OneJob
from ari_hpc.errors import AriError, BadInput
from ari_hpc.ors.reproduction import fingerprint
from ari_hpc.sandbox.modules import load_modules
from ari_hpc.sandbox.provide import provide, provide_docker
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.software import view_for
from ari_hpc.settings.policy import Policy
from ari_hpc.settings.schema import Place, Settings
from ari_hpc.text import log_tail
from ari_scheduler.commands import knows_a_cluster
from ari_scheduler.contract import Refused, Request
from ari_scheduler.local import LocalScheduler
from ari_scheduler.slurm import SlurmScheduler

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
    # A run's own: the longest job that it can pay for, and what it is told of the cost.
    affordable_seconds: float = math.inf
    charge: Callable[[Order, float], None] = lambda order, seconds: None
    job_names: dict[Backend, str] = field(default_factory=dict)  # of jobs that the run itself ends

    async def run(self, source: Path, folder: OrsFolder, *, retries: bool = True) -> Reproduction:
        """One that has run through on the same files in the same way is not run again."""
        inputs = await asyncio.to_thread(fingerprint, source, self.settings)
        folder.logs.mkdir(parents=True, exist_ok=True)
        if found := _read(folder, inputs):
            if not (found.problem and retries):
                return found
            folder.order.unlink(missing_ok=True)
            folder.reproduction.unlink()
        earlier = (
            Order.model_validate_json(folder.order.read_bytes()) if folder.order.exists() else None
        )
        if (
            earlier
            and earlier.inputs == inputs
            and await (job := self._job(earlier, folder)).is_under_way()
        ):
            return await self._see_through(job, earlier, folder)
        if earlier:
            self._job(earlier, folder).cancel()
        order = await self._order(source.absolute(), inputs)
        atomic.write_model(folder.order, order)
        job = self._job(order, folder)
        self.charge(order, pacing.task_seconds_for(order.seconds))
        try:
            await job.submit()
        except Refused as error:
            self.charge(order, -pacing.task_seconds_for(order.seconds))
            raise admission.slurm_said(error) from None
        where = f"as Slurm job {job.job.id}" if order.place == "slurm" else "on this machine"
        self.say(f"reproduce.sh runs {where}.")
        return await self._see_through(job, order, folder)

    async def _see_through(self, job: OneJob, order: Order, folder: OrsFolder) -> Reproduction:
        try:
            await job.wait(lambda: _read(folder, order.inputs) is not None)
        except asyncio.CancelledError:
            if _backend(order.place) not in self.job_names:
                job.cancel()
            raise
        if (found := _read(folder, order.inputs)) is None:
            said = log_tail(folder.logs / f"{job.request.name}.0.log")
            raise AriError(f"The job ended before reproduce.sh did. {said}".strip(), "Try again.")
        used = pacing.task_seconds_for(max(found.seconds, 1))
        self.charge(order, min(used - pacing.task_seconds_for(order.seconds), 0))
        return found

    async def _order(self, source: Path, inputs: str) -> Order:
        """In the first place that is there. What a cluster refuses is not tried here instead."""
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
        fit = await asyncio.to_thread(
            admission.fit_to_cluster, settings, self.policies, _backend(place), "here"
        )
        seconds = self._seconds(quota.narrow(settings, self.policies, fit)[0], fit)
        modules = load_modules(settings.sandbox.modules)
        view = view_for(settings, None, modules, self.data, self.hidden, self.data_links)
        if place == "docker":
            box = provide_docker(settings.sandbox)
        else:
            box = await provide(
                settings.sandbox, view, PathManager.images(self.workspace), self.say
            )
        provision = Provision(
            runtime=box.runtime.name,
            image=box.image,
            image_digest=box.digest,
            modules=modules,
            context_tokens=0,
            fit=fit,
        )
        return Order(
            inputs=inputs,
            source=source,
            place=place,
            seconds=seconds,
            settings=settings,
            provision=provision,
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

    def _seconds(self, settings: Settings, fit: Fit) -> float:
        gpus, budget = settings.slurm.gpu_count, settings.budget
        paid_for = (
            3600 * hours / each
            for hours, each in ((budget.core_hours, fit.task_cpus), (budget.gpu_hours, gpus))
            if hours and each
        )
        longest = min(fit.max_task_seconds or math.inf, self.affordable_seconds, *paid_for)
        if longest < quota.SHORTEST_JOB_SECONDS:
            raise AriError(
                "The budget of hours does not pay for a reproduction.",
                "Raise it, and run `ari-hpc ors run`.",
            )
        usable = pacing.usable_seconds(60 * (longest // 60)) if longest < math.inf else longest
        return min(settings.ors.timeout or self.seconds, usable)

    def _job(self, order: Order, folder: OrsFolder) -> OneJob:
        settings, backend, fit = order.settings, _backend(order.place), order.provision.fit
        own_name = f"ari-ors-{hashlib.sha256(bytes(folder.path)).hexdigest()[:6]}-0"
        request = Request(
            name=self.job_names.get(backend, own_name),
            module="ari_hpc.worker.reproduce",
            arguments=[str(folder.path)],
            count=1,
            resources=jobs.task_resources(settings, pacing.task_seconds_for(order.seconds)),
            setup=jobs.setup_lines(settings),
        )
        if backend == "local":
            return OneJob(LocalScheduler(folder.logs), request, 1, 0, None, self.say)
        return OneJob(
            SlurmScheduler(folder.logs),
            request,
            fit.poll_seconds(settings),
            settings.slurm.file_delay,
            fit.user_quota,
            self.say,
        )


def _backend(place: Place) -> Backend:
    return "slurm" if place == "slurm" else "local"


def _read(folder: OrsFolder, inputs: str) -> Reproduction | None:
    if folder.reproduction.name not in atomic.names_in(folder.path):
        return None
    found = Reproduction.model_validate_json(folder.reproduction.read_bytes())
    return found if found.inputs == inputs else None
