"""The checks of `doctor`, on this machine and, through a job, on a compute node.

That job runs `python -m ari_hpc.operations.checkup FOLDER`.
"""

import asyncio
import os
import secrets
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.coordinator import admission
from ari_hpc.coordinator.dispatch import jobs, reasons
from ari_hpc.errors import AriError
from ari_hpc.operations.preflight import Preflight, require_model
from ari_hpc.sandbox.modules import load_modules
from ari_hpc.sandbox.provide import provide
from ari_hpc.sandbox.sandbox import Sandbox
from ari_hpc.sandbox.scratch import scratch_folder
from ari_hpc.sandbox.software import view_for
from ari_hpc.settings.policy import Policy
from ari_hpc.settings.schema import Settings
from ari_hpc.text import last_lines, log_tail
from ari_scheduler import contract
from ari_scheduler.contract import Job, Request, SchedulerError
from ari_scheduler.slurm import SlurmScheduler

PROBE_SECONDS = 300
SHARED_FIX = "Put the workspace, and this install, on a file system that the compute nodes share."


class Finding(BaseModel):
    subject: str
    machine: str = socket.gethostname()
    ok: bool
    detail: str
    fix: str = ""


_FINDINGS = TypeAdapter(list[Finding])


def attempt(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject=subject, ok=True, detail=check())
    except AriError as error:
        return Finding(subject=subject, ok=False, detail=error.cause, fix=error.fix)
    except OSError as error:
        return Finding(
            subject=subject, ok=False, detail=str(error), fix="Check its path and rights."
        )


@dataclass(frozen=True)
class Checkup:
    settings: Settings
    workspace: Path
    say: Callable[[str], None]
    policies: Sequence[Policy] = ()

    def model(self) -> str:
        require_model(self.settings.llm)
        context = asyncio.run(Preflight(self.say).try_models(self.settings))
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
        view = view_for(self.settings, None, load_modules(wanted.modules), None, [])
        found = await provide(wanted, view, PathManager.images(self.workspace), self.say)
        if with_gpus:
            with scratch_folder(wanted.scratch, self.workspace) as scratch:
                async with Sandbox(
                    found.runtime, replace(view, image=found.image), scratch, scratch
                ) as box:
                    listed = await box.run("nvidia-smi -L || rocm-smi", 60)
            if listed.exit_code != 0:
                fix = "Choose an image that suits the machine's driver, or `host`."
                raise AriError(f"No GPU works in the sandbox: {last_lines(listed.text, 2)}", fix)
        return f"{found.runtime.name} starts the image {wanted.image}"

    def slurm(self) -> str:
        fit = admission.fit_to_cluster(self.settings, self.policies, "slurm", "job")
        most = (
            f"; at most {fit.max_tasks} at once, since {fit.max_tasks_set_by}"
            if fit.max_tasks
            else ""
        )
        return f"the partition {fit.partition} takes such tasks{most}"

    def compute_node(self, wait_seconds: float) -> Iterator[Finding]:
        folder = PathManager.checkpoints(self.workspace) / f".doctor-{secrets.token_hex(4)}"
        folder.mkdir()
        atomic.write_model(folder / "settings.json", self.settings)
        scheduler, job = SlurmScheduler(folder), Job(f"ari{folder.name}")
        resources = jobs.task_resources(self.settings, self.settings.slurm.time or PROBE_SECONDS)
        arguments = [str(folder), str(self.workspace)]
        try:
            job = scheduler.submit(
                Request(
                    job.name, __name__, arguments, None, resources, jobs.setup_lines(self.settings)
                )
            )
            self.say(f"Waiting for Slurm job {job.id}, which tries a compute node.")
            yield from self._await_probe(scheduler, job, folder, wait_seconds)
        except SchedulerError as error:
            yield Finding(
                subject="compute node",
                ok=False,
                detail=str(error),
                fix=admission.slurm_said(error).fix,
            )
        finally:
            with suppress(SchedulerError):
                contract.cancel(scheduler, [job])
            folders.remove(folder)

    def _await_probe(
        self, scheduler: SlurmScheduler, job: Job, folder: Path, seconds: float
    ) -> list[Finding]:
        began, ended_at = time.monotonic(), None
        while "findings.json" not in atomic.names_in(folder):
            waited = time.monotonic() - began
            soonest = min(1 + waited / 10, self.settings.slurm.poll)
            time.sleep(max([soonest, *(policy.min_poll_interval for policy in self.policies)]))
            live = [task for task in contract.tasks_of(scheduler, [job]) if task.phase != "ended"]
            ended_at = None if live else ended_at or time.monotonic()
            said = log_tail(folder / f"{job.name}.log")
            if ended_at and (said or time.monotonic() - ended_at > self.settings.slurm.file_delay):
                detail = f"The job left no findings. {said}".strip()
                return [Finding(subject="compute node", ok=False, detail=detail, fix=SHARED_FIX)]
            if live and live[0].phase == "queued" and waited > seconds:
                detail = f"The job still waits: {reasons.explain(live[0].reason)}."
                fix = "Give a longer --wait, or another `slurm.partition`."
                return [Finding(subject="compute node", ok=False, detail=detail, fix=fix)]
        return _FINDINGS.validate_json((folder / "findings.json").read_bytes())


def _probe(folder: Path, workspace: Path) -> None:
    settings = Settings.model_validate_json((folder / "settings.json").read_bytes())
    checkup = Checkup(settings, workspace, say=lambda _: None)
    findings = [
        attempt("shared folder", checkup.folder),
        attempt("sandbox", lambda: checkup.sandbox(with_gpus=settings.slurm.gpus > 0)),
    ]
    if not settings.llm.relay:  # a relay exists only for a run
        model = attempt("model", checkup.model)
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
