"""`steer`, `usage`, `cancel`, `export` and `delete`."""

import asyncio
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.reader import read_run
from ari_hpc.checkpoint.record import read_record
from ari_hpc.cli import options, terminal
from ari_hpc.cli.inspecting import renew_report
from ari_hpc.cli.options import AsJson, Assignments, RunName, RunOrNewest, Workspace
from ari_hpc.domain.events import Steering
from ari_hpc.errors import AriError, BadInput
from ari_hpc.settings.layers import export_keys, read_environment
from ari_hpc.views.export import export_node
from ari_hpc.views.status import read_status, usage_of

commands = typer.Typer()


@commands.command()
def steer(
    run: RunName,
    hint: Annotated[
        str | None, Option(metavar="TEXT", help="For the planner and all later nodes.")
    ] = None,
    expand: Annotated[
        list[str] | None, Option(metavar="NODE", help="Give it the next child.")
    ] = None,
    forbid: Annotated[list[str] | None, Option(metavar="NODE", help="Give it no more.")] = None,
    allow: Annotated[list[str] | None, Option(metavar="NODE", help="Undo --forbid.")] = None,
    pause: Annotated[
        bool | None, Option("--pause/--continue", help="Start no nodes, or go on.")
    ] = None,
    assignments: Assignments = None,
    workspace: Workspace = None,
) -> None:
    """Change the course of a live run. --set takes the node budget, the width and `budget` keys."""
    from ari_hpc.runs import steering

    request = Steering(
        hint=hint,
        expand=expand or [],
        forbid=forbid or [],
        allow=allow or [],
        pause=pause,
        settings=steering.settings_in(assignments or ()),
    )
    *notes, outcome = steering.steer(options.run_paths(run, workspace), request)
    for note in notes:
        terminal.note(note)
    terminal.say(outcome)


@commands.command()
def usage(run: RunOrNewest = None, as_json: AsJson = False, workspace: Workspace = None) -> None:
    """What a run has spent, against its budgets."""
    reader = read_run(options.run_paths(run, workspace))
    state, uses = reader.state, usage_of(reader.record, reader.state)
    if as_json:
        records = {name: asdict(use) for name, use in uses.items()}
        terminal.say_json({**records, "tokens_by_role": state.tokens.model_dump()})
        return
    rows = [[name, _amount(use.spent), _amount(use.budget)] for name, use in uses.items()]
    terminal.say_table([["", "SPENT", "BUDGET"], *rows])
    roles = [[role, *(f"{n:,}" for _, n in tokens)] for role, tokens in state.tokens.root.items()]
    terminal.say()
    terminal.say_table([["", "CALLS", "PROMPT", "CACHED", "COMPLETION"], *roles])


def _amount(number: float | None) -> str:
    return "-" if number is None else f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


@commands.command()
def cancel(run: RunOrNewest = None, workspace: Workspace = None) -> None:
    """End all of a run's jobs. It can be resumed."""
    from ari_hpc.cli.live import Progress
    from ari_hpc.runs.cancel import cancel

    paths = options.run_paths(run, workspace)
    cancel(paths, Progress())
    renew_report(paths)
    terminal.say(f"{paths.run_id}: {read_status(paths).state}")


@commands.command()
def export(
    run: RunName,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    node: Annotated[str, typer.Option(metavar="NODE", help="Another node than the best.")] = "best",
    workspace: Workspace = None,
) -> None:
    """Copy out the best node's code, with its report, its diff, and all nodes as CSV."""
    node_id = export_node(options.run_paths(run, workspace), node, folder)
    terminal.say(f"The code of {node_id} is in {folder / 'code'}.")


@commands.command()
def delete(
    run: RunName,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    workspace: Workspace = None,
) -> None:
    """Remove a run's checkpoint for good."""
    paths = options.run_paths(run, workspace)
    if read_status(paths).has_jobs:
        raise BadInput(
            f"{paths.run_id} still has jobs.", f"Run `ari-hpc cancel {paths.run_id}` first."
        )
    if not yes and sys.stdin.isatty():
        typer.confirm(f"Delete {paths.root}?", abort=True)
    elif not yes and run != paths.run_id and Path(run).resolve() != paths.root:
        raise BadInput(f"`{run}` would delete {paths.run_id}.", "Give the whole id, or --yes.")
    asyncio.run(_forget(paths))
    folders.remove(paths.root)
    if paths.root.exists():
        raise AriError(f"Some of {paths.root} could not be removed.", "Check its permissions.")
    terminal.say(f"Deleted {paths.run_id}.")


async def _forget(paths: PathManager) -> None:
    from ari_hpc.memory.stores import RunMemory

    memory = RunMemory.of(paths, read_record(paths))
    if memory.settings.backend == "letta":
        export_keys(read_environment())
        try:
            async with memory.index() as index:
                await index.forget_run()
        except AriError as error:
            terminal.note(f"{error.cause}\nIts collections there end with _{memory.run_hash}.")
