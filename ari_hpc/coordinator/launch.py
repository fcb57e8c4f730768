"""Starts and resumes runs."""

import asyncio
import platform
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.create import create_checkpoint, gather_inputs
from ari_hpc.checkpoint.events import Stopped
from ari_hpc.checkpoint.journal import Journal
from ari_hpc.checkpoint.lease import Lease, holding
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import Backend, RunRecord, read_record
from ari_hpc.checkpoint.report import timestamp
from ari_hpc.coordinator.loop import coordinate
from ari_hpc.coordinator.preflight import Preflight
from ari_hpc.coordinator.run import Observer, Stop
from ari_hpc.coordinator.state import RunState
from ari_hpc.errors import BadInput
from ari_hpc.settings.experiment_folder import ExperimentFolder
from ari_hpc.settings.layers import Layer, resolve, user_config_file
from ari_hpc.settings.schema import Settings

# Nodes that were ranked in one way cannot be compared with nodes ranked in another.
_FIXED_FOR_A_RUN = ("measure.relative", "evaluator.composite", "evaluator.weights")


def create_run(
    folder: ExperimentFolder,
    settings: Settings,
    workspace: Path,
    backend: Backend,
    observer: Observer,
    *,
    in_head_job: bool,
) -> PathManager:
    """Nothing is written unless every check has passed."""
    inputs = gather_inputs(folder, settings)
    data = None if settings.sandbox.data else folder.part("data", settings)
    hidden = [
        PathManager.checkpoints(workspace),
        Path(".env").absolute(),
        user_config_file().parent,
    ]
    hidden += [folder.path / ".env", *filter(None, [folder.part("evaluator", settings)])]
    checks = Preflight(settings, folder.experiment, backend, workspace, data, hidden, observer.say)
    record = RunRecord(
        created_at=timestamp(),
        versions={"ari-hpc": version("ari-hpc"), "python": platform.python_version()},
        backend=backend,
        in_head_job=in_head_job,
        experiment=folder.experiment,
        data=data,
        hidden=hidden,
        settings=settings,
        provision=checks.run(),
    )
    width, budget = settings.bfts.max_parallel_nodes, settings.bfts.max_total_nodes
    if width > 1 and 2 * width >= budget:
        observer.say(f"The search will be shallow: {width} of its {budget} nodes run at once.")
    return create_checkpoint(workspace, inputs, record)


def revise(
    paths: PathManager, layers: Sequence[Layer], backend: Backend | None, *, in_head_job: bool
) -> RunRecord:
    """The run's record with other settings, which is not yet checked or stored."""
    record = read_record(paths)
    stored = record.settings.model_dump(mode="json")
    settings = resolve([Layer(paths.run_record.name, stored), *layers]).settings
    for key in _FIXED_FOR_A_RUN:
        if attrgetter(key)(settings) != attrgetter(key)(record.settings):
            raise BadInput(f"`{key}` cannot change during a run.", "Start a new run with it.")
    started = len(RunState.replay(paths, record).tree.nodes)
    if settings.bfts.max_total_nodes < started:
        raise BadInput(
            f"The run already has {started} nodes.", "Set `bfts.max_total_nodes` to that or more."
        )
    changes = {
        "settings": settings,
        "backend": backend or record.backend,
        "in_head_job": in_head_job,
    }
    return record.model_copy(update=changes)


def check_and_store(lease: Lease, record: RunRecord, observer: Observer) -> RunRecord:
    workspace = lease.paths.root.parent.parent
    provision = Preflight(
        record.settings,
        record.experiment,
        record.backend,
        workspace,
        record.data,
        record.hidden,
        observer.say,
    ).run()
    record = record.model_copy(update={"provision": provision})
    atomic.write_model(lease.paths.run_record, record)
    return record


def search(lease: Lease, record: RunRecord, observer: Observer) -> Stop:
    return asyncio.run(coordinate(lease, record, observer))


def search_as_head_job(paths: PathManager, observer: Observer) -> Stop:
    """Checks again, from this machine. Nobody is watching, so a failure goes into the journal."""
    with holding(paths) as lease:
        try:
            record = check_and_store(lease, read_record(paths), observer)
        except BadInput as error:
            with closing(Journal(paths.journal)) as journal:
                journal.append([Stopped(state="failed", reason=f"In the head job: {error}")])
            raise
        return search(lease, record, observer)
