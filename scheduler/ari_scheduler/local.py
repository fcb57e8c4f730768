"""The scheduler contract, with processes on this machine in place of array tasks."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ari_scheduler.commands import python_command
from ari_scheduler.contract import Action, Job, Refused, Request, Task
from ari_scheduler.processes import Process

KILL_WAIT_SECONDS = 10


_WARM: dict[str, tuple[subprocess.Popen[str], dict[str, str]]] = {}  # with its environment


def warm_up(module: str) -> None:
    """Starts importing `module` for its next array, while the caller does something else."""
    _WARM[module] = _start_array(module), dict(os.environ)


def _array_for(module: str) -> subprocess.Popen[str]:
    array, environment = _WARM.pop(module, (None, None))
    if array and environment == dict(os.environ):
        return array
    if array:
        array.kill()
        array.communicate()
    return _start_array(module)


def _start_array(module: str) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [*python_command("ari_scheduler.local_array"), module],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


class LocalScheduler:
    """Its tasks outlive their submitter, as Slurm's do, and are found again through `logs`."""

    def __init__(self, logs: Path) -> None:
        self.logs = logs

    def submit(self, request: Request) -> Job:
        array = _array_for(request.module)
        message = [str(self.logs / request.name), request.count or 1, request.arguments]
        _, complaint = array.communicate(json.dumps(message))
        if array.returncode:
            raise Refused(complaint.strip().rpartition("\n")[2])
        return Job(request.name, request.name)

    def queue(self, jobs: Sequence[Job]) -> list[Task]:
        return [
            Task(job.name, index, str(p.pid), "running" if p.is_running_here() else "ended")
            for job in jobs
            for index, p in enumerate(self._processes(job.name))
        ]

    def history(self, ids: Sequence[str], cluster: str | None = None) -> list[Task]:
        return []

    def act(self, action: Action, tasks: Sequence[Task]) -> None:
        if action != "cancel":
            return  # nothing is ever queued here
        processes = [self._processes(task.job_name)[task.index] for task in tasks]
        for number in (signal.SIGTERM, signal.SIGKILL):
            for process in filter(Process.is_running_here, processes):
                with suppress(ProcessLookupError):
                    os.kill(process.pid, number)
            deadline = time.monotonic() + KILL_WAIT_SECONDS
            while any(map(Process.is_running_here, processes)) and time.monotonic() < deadline:
                time.sleep(0.01)

    def _processes(self, job_name: str) -> list[Process]:
        try:
            listing = (self.logs / f"{job_name}.processes").read_text()
        except FileNotFoundError:
            return []
        return [Process(**fields) for fields in json.loads(listing)]
