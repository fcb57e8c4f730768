"""Starts a run's coordinator, here or where nobody attends it."""

import asyncio
import os
import secrets
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.lease import Lease, holding, next_lease_number
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.reader import read_run
from ari_hpc.checkpoint.record import RunRecord, RunRequest, read_record
from ari_hpc.cluster import admission, jobs
from ari_hpc.cluster.jobs import submit_head
from ari_hpc.coordinator.head_job import was_cancelled
from ari_hpc.coordinator.job_manager import JobManager
from ari_hpc.coordinator.loop import coordinate, wind_down
from ari_hpc.coordinator.run import Observer, Outcome, open_live_run
from ari_hpc.domain.events import Steering
from ari_hpc.errors import AriError, BadInput
from ari_hpc.llm.relay import token_hash
from ari_hpc.logs import describe_process, log, logging_to
from ari_hpc.runs.preflight import Preflight
from ari_hpc.runs.prepare import create_run
from ari_hpc.runs.relay import read_relay_record
from ari_hpc.runs.steering import send
from ari_hpc.settings.experiment_folder import ExperimentFolder
from ari_hpc.text import log_tail
from ari_hpc.views.status import Status
from ari_scheduler.commands import python_command
from ari_scheduler.contract import SchedulerError


def submit_run(
    folder: ExperimentFolder, request: RunRequest, checks: Preflight
) -> tuple[PathManager, str]:
    paths = create_run(folder, request, checks)
    try:
        return paths, leave_running(paths)
    except AriError:
        folders.remove(paths.root)
        raise


def lift_pause(paths: PathManager, status: Status) -> bool:
    """Ends a `steer --pause`, and returns whether there was one."""
    if is_paused := status.has_coordinator and status.state == "paused":
        send(paths, Steering(pause=False), wait=True)
    return is_paused


def leave_running(paths: PathManager) -> str:
    """Starts the coordinator where nobody attends it, and says where that is."""
    if not read_record(paths).settings.llm.relay:
        return start_coordinator(paths)
    # A subprocess submits, so that jobs inherit the relay's token while we keep the real key.
    command = [*python_command("ari_hpc"), "launch", str(paths.root)]
    variables = {**os.environ, **start_relay(paths)}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise BadInput(done.stderr.strip().removeprefix("error: "))
    return done.stdout.strip()


def start_coordinator(paths: PathManager) -> str:
    record, number = read_record(paths), next_lease_number(paths)
    if record.head == "login":
        arguments = ["head", str(paths.root)]
        detach(
            "ari_hpc",
            arguments,
            paths.coordinator_log.with_suffix(".out"),
            lambda: next_lease_number(paths) > number,
        )
        return "The coordinator runs on this machine."
    try:
        job = submit_head(paths, jobs.head_request(paths, record, number))
    except SchedulerError as error:
        fix = "Check `slurm.head_partition`, `slurm.head_time` and `slurm.account`."
        raise BadInput(f"Slurm refused the head job: {error}", fix) from None
    return f"Queued as Slurm job {job.id}." if job.id else "Slurm has not confirmed the job yet."


def coordinate_here(lease: Lease, record: RunRecord, observer: Observer) -> Outcome | None:
    if record.settings.llm.relay and record.head == "here":
        os.environ.update(start_relay(lease.paths))
    with _logging(lease):
        return asyncio.run(coordinate(lease, observer))


def coordinate_unattended(
    paths: PathManager, observer: Observer, after: str | None
) -> Outcome | None:
    """Runs as a head job, as the successor of the job `after`, or detached on the login node."""
    with holding(paths) as lease, _logging(lease):
        if after and read_run(paths).state.ending:
            return None
        if outcome := _reason_to_stop(paths, after):
            with open_live_run(lease, observer) as run:
                asyncio.run(wind_down(run, JobManager(run), outcome))
            return outcome
        return asyncio.run(coordinate(lease, observer, is_successor=bool(after)))


def _reason_to_stop(paths: PathManager, after: str | None) -> Outcome | None:
    record = read_record(paths)
    if after:
        is_cancelled = was_cancelled(jobs.scheduler_for(record, paths), after)
        return Outcome("cancelled") if is_cancelled else None
    if record.head == "job":
        try:
            # Another run's head job may have been submitted at the same moment.
            admission.cluster_limits(record.settings, record.policies, "slurm", "job")
        except admission.SlurmUnreachable:
            pass
        except BadInput as error:
            return Outcome("failed", f"In the head job: {error.cause}", error.fix, error.exit_code)
    return None


@contextmanager
def _logging(lease: Lease) -> Iterator[None]:
    with logging_to(lease.paths.coordinator_log):
        log.info("Coordinator %d starts as %s.", lease.number, describe_process())
        try:
            yield
        except AriError as error:
            log.error(error)
            raise
        except Exception:
            log.exception("The coordinator has crashed. Its tasks go on until `ari-hpc resume`.")
            raise


def detach(module: str, arguments: list[str], output_file: Path, until: Callable[[], bool]) -> None:
    """Starts a process that outlives the user's shell, and waits until it is at work."""
    with output_file.open("a") as output:
        process = subprocess.Popen(
            [*python_command(module), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    while not until():
        if process.poll() is not None and not until():
            raise AriError(f"The {output_file.stem} process ended at once:", log_tail(output_file))
        time.sleep(0.05)


def start_relay(paths: PathManager) -> dict[str, str]:
    """Replaces any earlier relay. Returns the variables that give jobs a token and no key."""
    token = secrets.token_urlsafe()

    def is_up() -> bool:
        record = read_relay_record(paths)
        return bool(record and token_hash(token) in record.token_hashes)

    detach(
        "ari_hpc.runs.relay", [str(paths.root), token_hash(token)], paths.log("relay"), until=is_up
    )
    return {"OPENAI_API_KEY": token}
