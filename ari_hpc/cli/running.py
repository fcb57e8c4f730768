"""`run`, `submit` and `resume`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.lease import holding
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import Backend, read_record
from ari_hpc.cli import options, terminal, wording
from ari_hpc.cli.options import Assignments, Config, ExperimentPath, RunOrNewest, Workspace
from ari_hpc.coordinator.head import awaited_head, submit_head
from ari_hpc.coordinator.status import read_status
from ari_hpc.errors import BadInput
from ari_hpc.settings.experiment_folder import read_experiment

if TYPE_CHECKING:
    from ari_hpc.coordinator.run import Stop

commands = typer.Typer()

Until = Annotated[Literal["search"], Option(help="The last stage to run.")]


@commands.command()
def run(
    experiment: ExperimentPath,
    backend: Annotated[Backend, Option(help="Where nodes run.")] = "local",
    workspace: Workspace = None,
    config: Config = None,
    assignments: Assignments = None,
    until: Until = "search",
    in_head_job: Annotated[bool, Option(hidden=True)] = False,
) -> None:
    """Search in the foreground, with live progress."""
    paths = _create(experiment, backend, workspace, config, assignments, in_head_job=in_head_job)
    from ari_hpc.cli.progress import Progress
    from ari_hpc.coordinator import launch

    terminal.say(f"Run {paths.run_id}")
    with holding(paths) as lease, Progress() as progress:
        stop = launch.search(lease, read_record(paths), progress)
    _conclude(paths, stop)


@commands.command()
def submit(
    experiment: ExperimentPath,
    workspace: Workspace = None,
    config: Config = None,
    assignments: Assignments = None,
    until: Until = "search",
) -> None:
    """Check everything, queue the search on Slurm, and print the run's id."""
    paths = _create(experiment, "slurm", workspace, config, assignments, in_head_job=True)
    try:
        _queue(paths)
    except BadInput:
        folders.remove(paths.root)
        raise


@commands.command()
def resume(
    run: RunOrNewest = None,
    backend: Annotated[Backend | None, Option(help="Where nodes run from now on.")] = None,
    foreground: Annotated[
        bool, Option("--foreground", help="Coordinate from here, even if the run was submitted.")
    ] = False,
    workspace: Workspace = None,
    config: Config = None,
    assignments: Assignments = None,
    until: Until = "search",
) -> None:
    """Go on with a run, in the way that it was started. --set can give it more budget."""
    paths = options.run_paths(run, workspace)
    layers = options.given_layers(config, assignments)
    from ari_hpc.cli.progress import Progress
    from ari_hpc.coordinator import launch
    from ari_hpc.coordinator.run import Stop

    if (head := awaited_head(paths)) and head.is_alive(paths):
        raise BadInput(f"{paths.run_id} is queued already.", "Wait for it, or cancel it first.")
    stored = read_record(paths)
    in_head_job = stored.in_head_job and not foreground and backend != "local"
    record = launch.revise(paths, layers, backend, in_head_job=in_head_job)
    if record.settings.bfts == stored.settings.bfts and read_status(paths).state == "finished":
        _conclude(paths, Stop("finished", exit_code=0))
    with holding(paths) as lease, Progress() as progress:
        record = launch.check_and_store(lease, record, progress)
        stop = None if in_head_job else launch.search(lease, record, progress)
    if stop:
        _conclude(paths, stop)
    _queue(paths)


@commands.command(hidden=True)
def head(checkpoint: Path) -> None:
    """What a submitted head job runs."""
    from ari_hpc.cli.progress import Progress
    from ari_hpc.coordinator import launch

    paths = PathManager(checkpoint)
    _conclude(paths, launch.search_as_head_job(paths, Progress()))


def _create(
    experiment: Path,
    backend: Backend,
    workspace: Path | None,
    config: Path | None,
    assignments: list[str] | None,
    *,
    in_head_job: bool,
) -> PathManager:
    folder = read_experiment(experiment)
    settings = options.resolve_settings(folder, config, assignments).settings
    from ari_hpc.cli.progress import Progress
    from ari_hpc.coordinator import launch

    place = options.workspace_path(workspace)
    return launch.create_run(folder, settings, place, backend, Progress(), in_head_job=in_head_job)


def _queue(paths: PathManager) -> None:
    job = submit_head(paths, read_record(paths).settings)
    terminal.say(paths.run_id)
    queued = f"Queued as Slurm job {job.id}." if job.id else "Slurm has not confirmed the job yet."
    terminal.note(f"{queued} Follow it with `ari-hpc status` and `ari-hpc logs`.")


def _conclude(paths: PathManager, stop: "Stop") -> None:
    if stop.exit_code != BadInput.exit_code:
        terminal.say()
        terminal.say_table(wording.status_rows(read_status(paths)))
    if stop.cause:
        terminal.complain(str(stop))
    if stop.state in ("paused", "cancelled"):
        terminal.note(f"`ari-hpc resume {paths.run_id}` goes on from here.")
    raise typer.Exit(stop.exit_code)
