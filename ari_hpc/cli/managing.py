"""`cancel`, `export` and `delete`."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

import typer

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import read_record
from ari_hpc.cli import options, terminal
from ari_hpc.cli.options import RunName, RunOrNewest, Workspace
from ari_hpc.cli.viewing import renew_report
from ari_hpc.errors import AriError, BadInput
from ari_hpc.operations.export import export_node
from ari_hpc.operations.status import read_status
from ari_hpc.settings.environment import export_keys, read_environment

commands = typer.Typer()


@commands.command()
def cancel(run: RunOrNewest = None, workspace: Workspace = None) -> None:
    """End all of a run's jobs. It can be resumed."""
    from ari_hpc.cli.progress import Progress
    from ari_hpc.coordinator import ending

    paths = options.run_paths(run, workspace)
    ending.cancel(paths, Progress())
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
