"""`run`, `submit` and `resume`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from ari_hpc.checkpoint.lease import holding
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import Head, RunRecord, RunRequest, read_record
from ari_hpc.cli import options, terminal
from ari_hpc.cli.inspecting import renew_report
from ari_hpc.cli.options import Assignments, Config, ExperimentPath, RunOrNewest, Workspace
from ari_hpc.cluster.jobs import TASK_MODULE
from ari_hpc.errors import BadInput
from ari_hpc.settings.experiment_folder import ExperimentFolder, read_experiment
from ari_hpc.settings.schema import Until
from ari_hpc.settings.sources import given_layers, workspace_path
from ari_hpc.views import wording
from ari_hpc.views.status import read_status
from ari_scheduler import Backend
from ari_scheduler.local import warm_up

if TYPE_CHECKING:
    from ari_hpc.coordinator.run import Outcome

commands = typer.Typer()

LastStage = Annotated[Until | None, Option(help="The last stage to run. Default: all.")]


@commands.command()
def run(
    experiment: ExperimentPath,
    backend: Annotated[Backend, Option(help="Where nodes run.")] = "local",
    workspace: Workspace = None,
    config: Config = None,
    assignments: Assignments = None,
    until: LastStage = None,
    in_head_job: Annotated[bool, Option(hidden=True)] = False,
) -> None:
    """Search in the foreground, with live progress."""
    folder = read_experiment(experiment)
    assignments = options.with_setting(assignments, "stages.until", until)
    request = _request(
        folder, workspace, config, assignments, backend, "job" if in_head_job else "here"
    )
    if in_head_job and request.settings.llm.relay:
        raise BadInput("A relay cannot be started from inside a job.", "Use `ari-hpc submit`.")
    from ari_hpc.cli.live import Progress
    from ari_hpc.runs import launch
    from ari_hpc.runs.preflight import Preflight
    from ari_hpc.runs.prepare import create_run

    paths = create_run(folder, request, Preflight(terminal.note))
    terminal.say(f"Run {paths.run_id}")
    with holding(paths) as lease, Progress() as progress:
        outcome = launch.coordinate_here(lease, read_record(paths), progress)
    _conclude(paths, outcome)


@commands.command()
def submit(
    experiment: ExperimentPath,
    head: Annotated[
        Literal["job", "login"],
        Option(help="The coordinator as a job, or detached on this machine."),
    ] = "job",
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the scripts and the most it can cost.")
    ] = False,
    workspace: Workspace = None,
    config: Config = None,
    assignments: Assignments = None,
    until: LastStage = None,
) -> None:
    """Check everything, queue the search on Slurm, and print the run's id."""
    folder = read_experiment(experiment)
    assignments = options.with_setting(assignments, "stages.until", until)
    request = _request(folder, workspace, config, assignments, "slurm", head)
    from ari_hpc.runs import launch
    from ari_hpc.runs.preflight import Preflight
    from ari_hpc.runs.prepare import check_run

    if dry_run:
        record, _, _ = check_run(folder, request, Preflight(terminal.note))
        _say_forecast(record)
        return
    _say_left_running(*launch.submit_run(folder, request, Preflight(terminal.note)))


@commands.command()
def resume(
    run: RunOrNewest = None,
    backend: Annotated[Backend | None, Option(help="Where nodes run from now on.")] = None,
    head: Annotated[Head | None, Option(help="Where the coordinator runs from now on.")] = None,
    workspace: Workspace = None,
    config: Config = None,
    assignments: Assignments = None,
    until: LastStage = None,
) -> None:
    """Go on with a run, in the way that it was started. --set can give it more budget."""
    paths = options.run_paths(run, workspace)
    assignments = options.with_setting(assignments, "stages.until", until)
    layers = given_layers(config, assignments)
    if (backend or read_record(paths).backend) == "local":
        warm_up(TASK_MODULE)
    status = read_status(paths)
    from ari_hpc.cli.live import Progress
    from ari_hpc.coordinator.run import Outcome
    from ari_hpc.runs import launch
    from ari_hpc.runs.preflight import Preflight
    from ari_hpc.runs.prepare import check_and_store, revise, with_placement

    if not (assignments or config) and launch.lift_pause(paths, status):
        return
    request = with_placement(revise(status, layers), status, backend, head)
    if status.state == "finished" and not (assignments or config):
        _conclude(paths, Outcome("finished", exit_code=0))
    with holding(paths) as lease, Progress() as progress:
        record = check_and_store(lease, request, Preflight(progress.say))
        outcome = launch.coordinate_here(lease, record, progress) if record.head == "here" else None
    if record.head == "here":
        _conclude(paths, outcome)
    _say_left_running(paths, launch.leave_running(paths))


@commands.command("head", hidden=True)
def coordinate_unattended(checkpoint: Path, after: str | None = None) -> None:
    """What a submitted coordinator runs."""
    from ari_hpc.cli.live import Progress
    from ari_hpc.runs import launch

    paths = PathManager(checkpoint)
    _conclude(paths, launch.coordinate_unattended(paths, Progress(), after))


@commands.command("launch", hidden=True)
def launch_unattended(checkpoint: Path) -> None:
    from ari_hpc.runs import launch

    terminal.say(launch.start_coordinator(PathManager(checkpoint)))


def _request(
    folder: ExperimentFolder,
    workspace: Path | None,
    config: Path | None,
    assignments: list[str] | None,
    backend: Backend,
    head: Head,
) -> RunRequest:
    layers = given_layers(config, assignments)
    if backend == "local":
        warm_up(TASK_MODULE)
    from ari_hpc.runs.prepare import describe_run

    return describe_run(folder, layers, workspace_path(workspace), backend, head)


def _say_left_running(paths: PathManager, where: str) -> None:
    terminal.say(paths.run_id)
    terminal.note(f"{where} Follow it with `ari-hpc status` and `ari-hpc logs`.")


def _say_forecast(record: RunRecord) -> None:
    from ari_hpc.runs.forecast import forecast

    most = forecast(record)
    for title, script in most.scripts.items():
        terminal.say(f"# ---- {title}\n{script}")
    gpu_hours = f", {most.gpu_hours:,.1f} GPU-hours" if most.gpu_hours else ""
    terminal.say(
        f"At most {most.core_hours:,.1f} core-hours{gpu_hours} and {most.tokens:,} tokens."
    )
    terminal.say(
        "Only a `budget` also bounds what retries, sub-jobs and the head job's waiting add."
    )


def _conclude(paths: PathManager, outcome: "Outcome | None") -> None:
    if outcome is None:  # a successor goes on
        raise typer.Exit
    if outcome.exit_code != BadInput.exit_code:
        terminal.say()
        terminal.say_table(
            [*wording.status_rows(read_status(paths)), ["Report", renew_report(paths)]]
        )
    if outcome.cause:
        (terminal.complain if outcome.exit_code else terminal.say)(str(outcome))
    if outcome.state in ("paused", "cancelled"):
        terminal.note(f"`ari-hpc resume {paths.run_id}` goes on from here.")
    raise typer.Exit(outcome.exit_code)
