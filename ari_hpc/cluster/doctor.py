"""The checks of `doctor`, on this machine and, through a job, on a compute node.

That job runs `python -m ari_hpc.cluster.doctor FOLDER`.
"""

import asyncio
import os
import secrets
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.cluster import admission, jobs
from ari_hpc.cluster.single_job import SingleJob
from ari_hpc.domain.report import Ledger
from ari_hpc.errors import AriError
from ari_hpc.llm.access import require_model, try_models
from ari_hpc.sandbox.provide import SandboxPlan
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.sandbox import Sandbox
from ari_hpc.sandbox.scratch import scratch_folder
from ari_hpc.settings.policy import Policy, policies_in_force
from ari_hpc.settings.schema import Settings
from ari_hpc.text import last_lines, log_tail
from ari_scheduler import Backend, open_scheduler
from ari_scheduler.contract import Request, SchedulerError
from ari_scheduler.output import explain_reason

PROBE_SECONDS = 300
SHARED_FIX = "Put the workspace, and this install, on a file system that the compute nodes share."


class CheckResult(BaseModel):
    subject: str
    machine: str = socket.gethostname()
    ok: bool
    detail: str
    fix: str = ""


_FINDINGS = TypeAdapter(list[CheckResult])


def run_check(subject: str, check: Callable[[], str]) -> CheckResult:
    try:
        return CheckResult(subject=subject, ok=True, detail=check())
    except AriError as error:
        return CheckResult(subject=subject, ok=False, detail=error.cause, fix=error.fix)
    except OSError as error:
        return CheckResult(
            subject=subject, ok=False, detail=str(error), fix="Check its path and rights."
        )


@dataclass(frozen=True)
class Doctor:
    settings: Settings
    workspace: Path
    say: Callable[[str], None]
    policies: Sequence[Policy] = ()

    def model(self) -> str:
        require_model(self.settings.llm)
        context = asyncio.run(try_models(self.settings, Ledger()))
        return (
            f"{self.settings.llm.model_for('agent')} answers, with a context of {context:,} tokens"
        )

    def folder(self) -> str:
        parent = PathManager.checkpoints(self.workspace)
        parent.mkdir(parents=True, exist_ok=True)
        file = parent / f".{secrets.token_hex(8)}"
        atomic.create_once(file, "")
        file.unlink()
        disk = os.statvfs(parent)
        free = disk.f_bavail * disk.f_frsize / 1024**3
        return f"{parent} can be written, and has {free:,.0f} GB free"

    def sandbox(self, *, with_gpus: bool = False) -> str:
        return asyncio.run(self._sandbox(with_gpus))

    async def _sandbox(self, with_gpus: bool) -> str:
        wanted = self.settings.sandbox
        plan = SandboxPlan(self.settings)
        await plan.resolve(self.workspace, self.say)
        runtime = Runtime.require(plan.provision.runtime)
        if with_gpus:
            with scratch_folder(wanted.scratch, self.workspace) as scratch:
                async with Sandbox(runtime, plan.view, scratch, scratch) as box:
                    listed = await box.run("nvidia-smi -L || rocm-smi", 60)
            if listed.exit_code != 0:
                fix = "Choose an image that suits the machine's driver, or `host`."
                raise AriError(f"No GPU works in the sandbox: {last_lines(listed.text, 2)}", fix)
        return f"{runtime.name} starts the image {wanted.image}"

    def slurm(self) -> str:
        limits = admission.cluster_limits(self.settings, self.policies, "slurm", "job")
        text = f"the partition {limits.partition} takes such tasks"
        if limits.max_tasks:
            text += f"; at most {limits.max_tasks} at once, since {limits.max_tasks_set_by}"
        return text

    async def compute_node(self, wait_seconds: float) -> list[CheckResult]:
        folder = PathManager.checkpoints(self.workspace) / f".doctor-{secrets.token_hex(4)}"
        folder.mkdir()
        atomic.write_model(folder / "settings.json", self.settings)
        probe = self._probe_job(folder)
        log_file = folder / f"{probe.request.name}.log"

        def has_findings() -> bool:
            return "findings.json" in atomic.names_in(folder)

        def is_over() -> bool:
            return has_findings() or bool(probe.ended_at and log_tail(log_file))

        try:
            await probe.submit()
            self.say(f"Waiting for Slurm job {probe.job.id}, which tries a compute node.")
            await probe.wait(is_over, wait_seconds)
            if has_findings():
                return _FINDINGS.validate_json((folder / "findings.json").read_bytes())
            if probe.queue_reason is None:
                detail, fix = f"The job left no findings. {log_tail(log_file)}".strip(), SHARED_FIX
            else:
                detail = f"The job still waits: {explain_reason(probe.queue_reason)}."
                fix = "Give a longer --wait, or another `slurm.partition`."
        except SchedulerError as error:
            detail, fix = str(error), admission.as_user_error(error).fix
        finally:
            probe.cancel()
            folders.remove(folder)
        return [CheckResult(subject="compute node", ok=False, detail=detail, fix=fix)]

    def _probe_job(self, folder: Path) -> SingleJob:
        slurm = self.settings.slurm
        request = Request(
            name=f"ari{folder.name}",
            module=__name__,
            arguments=[str(folder), str(self.workspace)],
            resources=jobs.task_resources(self.settings, slurm.time or PROBE_SECONDS),
            setup=jobs.setup_lines(self.settings),
        )
        soonest = max((policy.min_poll_interval for policy in self.policies), default=0)
        return SingleJob(
            open_scheduler("slurm", folder),
            request,
            poll_seconds=max(slurm.poll, soonest),
            first_poll_seconds=max(1, soonest),
            file_delay=slurm.file_delay,
        )


def run_checks(
    settings: Settings, workspace: Path, backend: Backend, wait: float, say: Callable[[str], None]
) -> Iterator[CheckResult]:
    policies = policies_in_force()

    def permitted() -> str:
        admission.permit(settings, policies, backend, "job")
        return " and ".join(f"{p.source} allows this" for p in policies) or "there is none"

    yield (policy := run_check("policy", permitted))
    if not policy.ok:
        return  # trying the model or the image could be the very thing that it forbids
    doctor = Doctor(admission.permit(settings, policies, backend, "job"), workspace, say, policies)
    yield run_check("model", doctor.model)
    yield run_check("sandbox", doctor.sandbox)
    yield (folder := run_check("shared folder", doctor.folder))
    if backend == "slurm":
        yield (slurm := run_check("Slurm", doctor.slurm))
        if folder.ok and slurm.ok:
            yield from asyncio.run(doctor.compute_node(wait))


def _probe(folder: Path, workspace: Path) -> None:
    settings = Settings.model_validate_json((folder / "settings.json").read_bytes())
    doctor = Doctor(settings, workspace, say=lambda _: None)
    findings = [
        run_check("shared folder", doctor.folder),
        run_check("sandbox", lambda: doctor.sandbox(with_gpus=settings.slurm.gpus > 0)),
    ]
    if not settings.llm.relay:  # a relay exists only for a run
        model = run_check("model", doctor.model)
        if not model.ok:
            model.fix = (
                "If the compute nodes have no internet, set `llm.relay: true` or use `model serve`."
            )
        findings.append(model)
    for finding in findings:
        finding.machine = f"compute node {os.environ.get('SLURMD_NODENAME', finding.machine)}"
    atomic.write_text(folder / "findings.json", _FINDINGS.dump_json(findings).decode())


if __name__ == "__main__":
    _probe(*map(Path, sys.argv[1:]))
