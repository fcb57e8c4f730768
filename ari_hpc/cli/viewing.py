"""`web`, `report` and `watch`."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.cli import options, terminal
from ari_hpc.cli.options import RunOrNewest, Workspace
from ari_hpc.errors import AriError, BadInput
from ari_hpc.operations import wording
from ari_hpc.operations.following import Follower
from ari_hpc.operations.status import status_of
from ari_hpc.settings.sources import workspace_path

commands = typer.Typer()


@commands.command()
def web(
    run: RunOrNewest = None,
    port: Annotated[int, Option(min=0, max=65535, help="On loopback. Default: a free one.")] = 0,
    socket: Annotated[Path | None, Option(metavar="FILE", help="A Unix socket instead.")] = None,
    workspace: Workspace = None,
) -> None:
    """Serve the dashboard, to see and steer runs in a browser."""
    from ari_hpc.web.app import Dashboard
    from ari_hpc.web.serving import serve

    board = Dashboard(workspace_path(workspace), options.run_paths(run, workspace) if run else None)
    with suppress(KeyboardInterrupt):
        serve(board, port, socket, terminal.say)


@commands.command()
def report(
    run: RunOrNewest = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Default: report.html in the checkpoint.")
    ] = None,
    workspace: Workspace = None,
) -> None:
    """Write the dashboard's views of a run as one HTML file."""
    from ari_hpc.web.report import write_report

    paths = options.run_paths(run, workspace)
    if out and (out.suffix.lower() not in (".html", ".htm") or not out.absolute().parent.is_dir()):
        raise BadInput(f"Cannot write {out}.", "Name an .html file in a folder that exists.")
    write_report(paths, out or paths.report)
    terminal.say(str(out or paths.report))


def renew_report(paths: PathManager) -> str:
    """After a command that has changed the run. Returns where it is, or why it is not."""
    from ari_hpc.web.report import write_report

    try:
        write_report(paths, paths.report)
    except (AriError, OSError) as error:  # such as the full disk that has paused the run
        return f"not written: {error}"
    return str(paths.report)


@commands.command()
def watch(run: RunOrNewest = None, workspace: Workspace = None) -> None:
    """Follow a run in the terminal until it ends. Ctrl-C leaves it running."""
    follower = Follower(options.run_paths(run, workspace))
    with suppress(KeyboardInterrupt):
        if sys.stdout.isatty():
            from ari_hpc.cli.screen import show_live

            show_live(follower)
        else:
            _say_lines(follower)
    status = status_of(follower)
    terminal.say()
    terminal.say_table(wording.status_rows(status))
    if status.reason:
        terminal.say(f"\n{status.reason}")


def _say_lines(follower: Follower) -> None:
    reason = ""
    while True:
        for event in follower.news():
            if line := wording.journal_line(event, follower.state):
                terminal.say(line)
        if not (status := status_of(follower)).is_under_way:
            return
        if status.reason and status.reason != reason:
            terminal.say(reason := status.reason)
        time.sleep(1)
