"""A sandboxed workbench outside any run, for a client of the `coding` or `hpc` skill."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.inputs import gather_inputs
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.coordinator import admission
from ari_hpc.harness.allocation import Allocation
from ari_hpc.harness.locks import Locks
from ari_hpc.harness.measure import Instrument
from ari_hpc.harness.outputs import Outputs
from ari_hpc.harness.series import Series
from ari_hpc.harness.snapshot import Snapshot
from ari_hpc.harness.workbench import MAX_RESULT_CHARACTERS, Workbench
from ari_hpc.operations import launch
from ari_hpc.operations.run_inputs import AdmittedData, tell_what_is_left_out
from ari_hpc.resources import user_cache
from ari_hpc.sandbox.modules import load_modules
from ari_hpc.sandbox.provide import provide
from ari_hpc.sandbox.scratch import scratch_folder
from ari_hpc.sandbox.software import view_for
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.experiment_folder import ExperimentFolder
from ari_hpc.settings.policy import policies_in_force
from ari_hpc.settings.schema import Settings
from ari_hpc.worker.hardware import threads, with_limits, with_shape
from ari_scheduler.identity import Identity


@asynccontextmanager
async def own_bench(
    settings: Settings,
    folder: ExperimentFolder | None,
    work: Path,
    workspace: Path,
    say: Callable[[str], None],
) -> AsyncIterator[Workbench]:
    """An empty `work` is filled with the experiment's starting files."""
    settings = admission.permit(settings, policies_in_force(), "local", "here")
    data = folder.part("data", settings) if folder else None
    inputs = gather_inputs(folder, settings) if folder else None
    admitted, private = AdmittedData.of(data, settings), inputs.private if inputs else []
    tell_what_is_left_out(private, admitted, folder.path if folder else workspace, say)
    hidden = [*launch.hidden_paths(folder, settings, workspace), *private, *admitted.private]
    modules = load_modules(settings.sandbox.modules)
    view = view_for(settings, None, modules, data, hidden, admitted.folder.links)
    provided = await provide(settings.sandbox, view, PathManager.images(workspace), say)
    view = with_shape(
        replace(view, image=provided.image), settings.slurm, threads(settings.slurm, Identity(0))
    )
    view = with_limits(view, settings.slurm, Identity(0))
    experiment = folder.experiment if folder else Experiment(text="")
    with scratch_folder(settings.sandbox.scratch, user_cache() / "scratch") as scratch:
        given = PathManager(scratch / "given")
        if inputs:
            inputs.store(given)
        start = folders.walk_if_there(given.start)
        work.mkdir(parents=True, exist_ok=True)
        if not any(work.iterdir()):
            folders.copy(start, given.start, work)
        allocation = Allocation(
            provided.runtime, replace(view, hidden=[*hidden, scratch.parent]), scratch
        )
        locks = Locks(experiment, Secrets(settings.files.not_secret))
        instrument = Instrument(
            allocation, experiment, given.evaluator, "", [], settings.files.max_size, locks
        )
        outputs = Outputs(experiment, (entry.path for entry in start))
        parent = Snapshot.of(given.start, outputs)
        async with allocation.sandbox(work, [], {}) as sandbox:
            yield Workbench(
                allocation=allocation,
                sandbox=sandbox,
                series=Series(instrument, work, outputs, scratch / "kept", parent, parent.hashes),
                command_seconds=settings.agent.command_timeout,
                measure_seconds=settings.measure.timeout or settings.agent.command_timeout,
                max_characters=MAX_RESULT_CHARACTERS,
            )
