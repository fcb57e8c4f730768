"""Gets a checkpoint ready for a coordinator: a new one, or a stored one with other settings."""

import platform
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.conditions import (
    Conditions,
    NotAsMeasured,
    read_conditions,
    take_conditions,
)
from ari_hpc.checkpoint.create import (
    AdmittedData,
    Inputs,
    create_checkpoint,
    gather_inputs,
    hidden_paths,
    tell_what_is_left_out,
)
from ari_hpc.checkpoint.journal import Journal
from ari_hpc.checkpoint.lease import Lease
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import FORMAT_VERSION, Head, RunRecord, RunRequest, read_record
from ari_hpc.domain.events import TokensSpent
from ari_hpc.domain.report import timestamp
from ari_hpc.errors import BadInput
from ari_hpc.runs.preflight import Preflight
from ari_hpc.settings.experiment_folder import ExperimentFolder
from ari_hpc.settings.layers import Layer, Resolved
from ari_hpc.settings.policy import policies_in_force
from ari_hpc.settings.sources import resolve_settings
from ari_hpc.settings.venue import Venue, is_file_name, read_venue
from ari_hpc.views.status import Status
from ari_scheduler import Backend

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
    """A file name that an untrusted source gives must be in the experiment's own folder."""
    name, source = resolved.settings.evaluator.venue, resolved.sources.get("evaluator.venue")
    is_foreign = any(not x.trusted and x.source == source for x in (folder.settings, *given))
    if is_foreign and is_file_name(name):
        name = str(folder.admit(folder.path / name, resolved.settings))
    return read_venue(name)


def check_run(
    folder: ExperimentFolder, request: RunRequest, checks: Preflight
) -> tuple[RunRecord, Inputs, AdmittedData]:
    """Makes every check that comes before a new run. Nothing is written."""
    inputs = gather_inputs(folder, request.settings)
    data = AdmittedData.of(request.data, request.settings)
    request.left_out = tell_what_is_left_out(inputs.private, data, folder.path, checks.say)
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


def revise(status: Status, layers: Sequence[Layer]) -> RunRecord:
    """Returns the run's record with other settings. It is not yet checked or stored."""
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


def with_placement(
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
    kept = conditions_to_keep(paths, before)
    data = AdmittedData.of(request.data, request.settings, kept)
    terms = attrgetter("backend", "head", "policies", "settings.slurm")
    known_limits = before.limits if terms(request) == terms(before) else None
    record = checks.check(data.added_to(request), known_limits)
    if kept:
        refuse_other_conditions(kept, paths, record, data)
    elif record.settings.sandbox.data:
        record.data = None  # nothing is measured yet, so `sandbox.data` replaces data/ for good
    atomic.write_model(paths.conditions, kept or conditions_of(paths, record, data))
    atomic.write_model(paths.run_record, record)
    _count_tokens(Journal(paths.journal, lease), checks)
    return record


def _count_tokens(journal: Journal, checks: Preflight) -> None:
    with closing(journal):
        journal.append([TokensSpent(tokens=checks.tokens)])


def conditions_to_keep(paths: PathManager, before: RunRecord) -> Conditions | None:
    """Returns None while nothing has been measured, so that anything may still be mended."""
    kept = (paths.nodes, paths.node), (paths.attempts, paths.attempt)
    nodes = (node(name) for folder, node in kept for name in atomic.names_in(folder))
    if not any(node.measurements.exists() for node in nodes):
        return None
    # Format 1 did not record its files, so they are taken as they are now.
    return read_conditions(paths) or conditions_of(
        paths, before, AdmittedData.of(before.data, before.settings)
    )


def conditions_of(paths: PathManager, record: RunRecord, data: AdmittedData) -> Conditions:
    return take_conditions(paths, record, data.folder, data.secrets)


def refuse_other_conditions(
    kept: Conditions, paths: PathManager, record: RunRecord, data: AdmittedData
) -> None:
    try:
        kept.require_same_setup(record)
        kept.require_same_data(data.folder)
        kept.require_same_evaluator(paths)
    except NotAsMeasured as change:
        raise BadInput(change.cause, change.fix) from None
