"""Starts and resumes runs."""

import asyncio
import os
import platform
import subprocess
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.create import create_checkpoint
from ari_hpc.checkpoint.events import Steering, TokensSpent
from ari_hpc.checkpoint.inputs import Inputs, gather_inputs
from ari_hpc.checkpoint.journal import Journal
from ari_hpc.checkpoint.lease import Lease, holding
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import (
    FORMAT_VERSION,
    Backend,
    Head,
    RunRecord,
    RunRequest,
    read_record,
)
from ari_hpc.checkpoint.report import timestamp
from ari_hpc.coordinator import admission, steering
from ari_hpc.coordinator.dispatch import jobs
from ari_hpc.coordinator.dispatch.head import next_lease_number, submit_head
from ari_hpc.coordinator.dispatch.succession import was_cancelled
from ari_hpc.coordinator.ending import end_from_outside
from ari_hpc.coordinator.loop import coordinate
from ari_hpc.coordinator.run import Observer, Stop
from ari_hpc.coordinator.state import RunState
from ari_hpc.errors import AriError, BadInput
from ari_hpc.operations import run_inputs
from ari_hpc.operations.detach import detach
from ari_hpc.operations.preflight import Preflight
from ari_hpc.operations.relaying import start_relay
from ari_hpc.operations.run_inputs import AdmittedData
from ari_hpc.operations.status import Status
from ari_hpc.settings.experiment_folder import ExperimentFolder
from ari_hpc.settings.layers import Layer, Resolved, user_config_file
from ari_hpc.settings.policy import policies_in_force
from ari_hpc.settings.schema import Settings
from ari_hpc.settings.sources import resolve_settings
from ari_hpc.settings.venue import Venue, is_file_name, read_venue
from ari_scheduler.commands import python_command
from ari_scheduler.contract import SchedulerError

# Nodes that were ranked in one way cannot be compared with others.
_FIXED_FOR_A_RUN = (
    "measure.relative",
    "evaluator.composite",
    "evaluator.weights",
    "evaluator.venue",
)


def describe_run(
    folder: ExperimentFolder, given: Sequence[Layer], workspace: Path, backend: Backend, head: Head
) -> RunRequest:
    resolved = resolve_settings(folder, given)
    settings = resolved.settings
    return RunRequest(
        created_at=timestamp(),
        versions={"ari-hpc": version("ari-hpc"), "python": platform.python_version()},
        backend=backend,
        head=head,
        policies=policies_in_force(),
        experiment=folder.experiment,
        venue=_venue(folder, resolved, given),
        data=None if settings.sandbox.data else folder.part("data", settings),
        hidden=hidden_paths(folder, settings, workspace),
        workspace=workspace,
        settings=settings,
        pinned=resolved.assigned,
    )


def _venue(folder: ExperimentFolder, resolved: Resolved, given: Sequence[Layer]) -> Venue:
    """A stranger's file name means a file in the experiment's own folder."""
    name, source = resolved.settings.evaluator.venue, resolved.sources.get("evaluator.venue")
    is_foreign = any(not x.trusted and x.source == source for x in (folder.settings, *given))
    if is_foreign and is_file_name(name):
        name = str(folder.admit(folder.path / name, resolved.settings))
    return read_venue(name)


def hidden_paths(
    folder: ExperimentFolder | None, settings: Settings, workspace: Path
) -> list[Path]:
    hidden = [
        PathManager.checkpoints(workspace),
        Path(".env").absolute(),
        user_config_file().parent,
    ]
    if folder:
        hidden += [folder.path / ".env", *filter(None, [folder.part("evaluator", settings)])]
    return hidden


def submit_run(
    folder: ExperimentFolder, request: RunRequest, checks: Preflight
) -> tuple[PathManager, str]:
    paths = create_run(folder, request, checks)
    try:
        return paths, leave_running(paths)
    except AriError:
        folders.remove(paths.root)
        raise


def check_run(
    folder: ExperimentFolder, request: RunRequest, checks: Preflight
) -> tuple[RunRecord, Inputs, AdmittedData]:
    """Every check before a new run. Nothing is written."""
    inputs = gather_inputs(folder, request.settings)
    data = AdmittedData.of(request.data, request.settings)
    request.left_out = run_inputs.tell_what_is_left_out(
        inputs.private, data, folder.path, checks.say
    )
    if bibliography := request.settings.paper.bibliography or inputs.bibliography:
        from ari_hpc.paper.references import read_bibliography

        read_bibliography(bibliography)
    return checks.check(data.added_to(request, inputs.private)), inputs, data


def create_run(folder: ExperimentFolder, request: RunRequest, checks: Preflight) -> PathManager:
    record, inputs, data = check_run(folder, request, checks)
    width, budget = record.settings.bfts.max_parallel_nodes, record.settings.bfts.max_total_nodes
    if width > 1 and 2 * width >= budget:
        checks.say(f"The search will be shallow: {width} of its {budget} nodes run at once.")
    paths = create_checkpoint(inputs, data.folder, data.secrets, record)
    _count_tokens(Journal(paths.journal), checks)
    return paths


def lift_pause(paths: PathManager, status: Status) -> bool:
    """False unless `steer` has paused the run, whose coordinator is then still there."""
    if is_paused := status.has_coordinator and status.state == "paused":
        steering.send(paths, Steering(pause=False), wait=True)
    return is_paused


def revise(status: Status, layers: Sequence[Layer]) -> RunRecord:
    """The run's record with other settings, which is not yet checked or stored."""
    record = read_record(paths := PathManager(Path(status.checkpoint)))
    resolved = record.settings_with(layers)
    settings = resolved.settings
    started = sum(status.nodes.values())
    for key in _FIXED_FOR_A_RUN:
        if started > 1 and attrgetter(key)(settings) != attrgetter(key)(record.settings):
            raise BadInput(f"`{key}` cannot change during a run.", "Start a new run with it.")
    if settings.bfts.max_total_nodes < started:
        fix = "Set `bfts.max_total_nodes` to that or more."
        raise BadInput(f"The run already has {started} nodes.", fix)
    venue = settings.evaluator.venue
    changes = {
        "format_version": FORMAT_VERSION,
        "settings": settings,
        "venue": record.venue if venue == record.settings.evaluator.venue else read_venue(venue),
        "pinned": sorted({*record.pinned, *resolved.assigned}),
        "policies": policies_in_force(record.policies),
        "workspace": record.workspace if record.workspace.is_dir() else paths.root.parent.parent,
    }
    return record.model_copy(update=changes)


def moved(
    record: RunRecord, status: Status, backend: Backend | None, head: Head | None
) -> RunRecord:
    if status.state == "queued" and status.reason:
        raise BadInput(f"{status.run_id} is queued already.", "Wait for it, or cancel it first.")
    backend = backend or record.backend
    if backend != record.backend and any(status.tasks.values()):
        raise BadInput(f"{status.run_id} still has {record.backend} tasks.", "Cancel it first.")
    head = "here" if backend == "local" else head or record.head
    return record.model_copy(update={"backend": backend, "head": head})


def check_and_store(lease: Lease, request: RunRequest, checks: Preflight) -> RunRecord:
    paths, before = lease.paths, read_record(lease.paths)
    kept = run_inputs.conditions_to_keep(paths, before)
    data = AdmittedData.of(request.data, request.settings, kept)
    terms = attrgetter("backend", "head", "policies", "settings.slurm")
    known_fit = before.provision.fit if terms(request) == terms(before) else None
    record = checks.check(data.added_to(request), known_fit)
    if kept:
        run_inputs.refuse_other_conditions(kept, paths, record, data)
    elif record.settings.sandbox.data:
        record.data = None  # other data, and not the experiment's own in a new place
    atomic.write_model(paths.conditions, kept or run_inputs.conditions_of(paths, record, data))
    atomic.write_model(paths.run_record, record)
    _count_tokens(Journal(paths.journal, lease), checks)
    return record


def _count_tokens(journal: Journal, checks: Preflight) -> None:
    with closing(journal):
        journal.append([TokensSpent(tokens=checks.tokens)])


def leave_running(paths: PathManager) -> str:
    """Starts the coordinator where nobody attends it, and says where that is."""
    if not read_record(paths).settings.llm.relay:
        return start_coordinator(paths)
    # Jobs inherit their submitter's variables, and this process may need its key for other runs.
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
            paths.log("coordinator"),
            lambda: next_lease_number(paths) > number,
        )
        return "The coordinator runs on this machine."
    try:
        job = submit_head(paths, jobs.head_request(paths, record, number))
    except SchedulerError as error:
        fix = "Check `slurm.head_partition`, `slurm.head_time` and `slurm.account`."
        raise BadInput(f"Slurm refused the head job: {error}", fix) from None
    return f"Queued as Slurm job {job.id}." if job.id else "Slurm has not confirmed the job yet."


def search(lease: Lease, record: RunRecord, observer: Observer) -> Stop | None:
    if record.settings.llm.relay and record.head == "here":
        os.environ.update(start_relay(lease.paths))
    return asyncio.run(coordinate(lease, observer))


def search_unattended(paths: PathManager, observer: Observer, after: str | None) -> Stop | None:
    """As a head job, as the successor of the job `after`, or detached on the login node."""
    with holding(paths) as lease:
        record = read_record(paths)
        if after:
            return _succeed(lease, record, observer, after)
        if record.head == "job":
            try:
                # Another run's head job may have been submitted at the same moment.
                admission.fit_to_cluster(record.settings, record.policies, "slurm", "job")
            except admission.SlurmIsSilent:
                pass
            except BadInput as error:
                stop = Stop("failed", f"In the head job: {error.cause}", error.fix, error.exit_code)
                end_from_outside(lease, stop, observer)
                return stop
        return search(lease, record, observer)


def _succeed(lease: Lease, record: RunRecord, observer: Observer, after: str) -> Stop | None:
    state = RunState.replay(lease.paths, record)
    if state.ending:
        return None
    if was_cancelled(jobs.scheduler_for(record, lease.paths), after):
        end_from_outside(lease, stop := Stop("cancelled"), observer)
        return stop
    return asyncio.run(coordinate(lease, observer, is_successor=True))
