"""The commands that look at a run and change nothing."""

import gc
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ari_hpc.checkpoint.journal import read_events
from ari_hpc.checkpoint.paths import PathManager, all_runs
from ari_hpc.checkpoint.reader import RunReader, read_run
from ari_hpc.checkpoint.state import RunState
from ari_hpc.checkpoint.trace import Trace
from ari_hpc.cli import options, terminal
from ari_hpc.cli.options import AsJson, NodeName, RunName, RunOrNewest, Workspace
from ari_hpc.domain.events import Event
from ari_hpc.errors import AriError, BadInput
from ari_hpc.settings.sources import workspace_path
from ari_hpc.views import wording
from ari_hpc.views.status import Status, read_status, status_of

commands = typer.Typer()


@commands.command()
def status(run: RunOrNewest = None, as_json: AsJson = False, workspace: Workspace = None) -> None:
    """How a run stands, and its best result."""
    gc.disable()  # a quarter of the time of a large run's fold, in a process that ends at once
    found = read_status(options.run_paths(run, workspace))
    if as_json:
        terminal.say_json(found.model_dump(mode="json"))
    else:
        _say_status(found)


def _say_status(status: Status) -> None:
    terminal.say_table(wording.status_rows(status))
    if status.reason:
        terminal.say(f"\n{status.reason}")


@commands.command("list")
def list_(run: RunOrNewest = None, as_json: AsJson = False, workspace: Workspace = None) -> None:
    """The workspace's runs or, given a run, its nodes."""
    if run:
        _list_nodes(options.run_paths(run, workspace), as_json)
        return
    runs: list[Status] = []
    for paths in all_runs(workspace_path(workspace)):
        try:
            runs.append(read_status(paths))
        except AriError as error:
            terminal.note(error.cause)
    if as_json:
        terminal.say_json([each.model_dump(mode="json") for each in runs])
        return
    rows = [
        [
            each.run_id,
            each.state,
            f"{each.nodes['success'] + each.nodes['failed']}/{each.budget}",
            wording.numbers(each.best.metrics, each.metric) if each.best else "",
        ]
        for each in runs
    ]
    terminal.say_table([["RUN", "STATE", "NODES", "BEST"], *rows])


def _list_nodes(paths: PathManager, as_json: bool) -> None:
    tree = read_run(paths).tree
    if as_json:
        records = [
            {
                "node_id": node.id,
                "parent_id": node.parent_id,
                "label": node.label,
                "status": node.status,
                "metrics": node.result.metrics if node.result else {},
            }
            for node in tree.nodes.values()
        ]
        terminal.say_json(records)
        return
    rows = [
        [node.id, node.parent_id or "", node.label, wording.outcome(node, tree.experiment.metric)]
        for node in tree.nodes.values()
    ]
    terminal.say_table([["NODE", "PARENT", "LABEL", "RESULT"], *rows])


@commands.command()
def show(
    run: RunName, node: NodeName, as_json: AsJson = False, workspace: Workspace = None
) -> None:
    """A finished node's report."""
    reader = read_run(paths := options.run_paths(run, workspace))
    report = reader.report(reader.finished_node(node))
    if as_json:
        terminal.say_json(report.model_dump(mode="json"))
    else:
        terminal.say_table(wording.report_rows(report, paths.node(report.node_id)))


@commands.command()
def diff(
    run: RunName,
    node: NodeName,
    against: Annotated[
        str | None, typer.Option(metavar="NODE", help="In place of its parent, such as `root`.")
    ] = None,
    as_json: AsJson = False,
    workspace: Workspace = None,
) -> None:
    """What a node changed in its parent's files."""
    reader = read_run(options.run_paths(run, workspace))
    found = reader.finished_node(node)
    base = reader.finished_node(against).id if against else found.parent_id
    text = reader.diff(base, found)
    if as_json:
        terminal.say_json({"node_id": found.id, "against": base, "diff": text})
    elif text:
        terminal.say(text.removesuffix("\n"))


@commands.command()
def logs(
    run: RunOrNewest = None,
    node: Annotated[str | None, typer.Argument(metavar="NODE")] = None,
    as_json: AsJson = False,
    workspace: Workspace = None,
) -> None:
    """What happened in a run or, step by step, in one of its nodes."""
    paths = options.run_paths(run, workspace)
    if node:
        _say_trace(read_run(paths), node, as_json)
    elif as_json:
        terminal.say_json([event.model_dump(mode="json") for event in read_events(paths.journal)])
    else:
        reader = RunReader(paths)
        reader.on_event = _say_event
        reader.refresh()


def _say_trace(reader: RunReader, name: str, as_json: bool) -> None:
    node = reader.node(name)
    trace = Trace(reader.folder(node).trace)
    if as_json:
        terminal.say_json(list(trace.entries()))
        return
    lost = {f"attempt {n}, which was lost": each for n, each in reader.lost_traces(node).items()}
    for title, each in {**lost, f"attempt {node.attempt}": trace}.items():
        if lost:
            terminal.say(f"=== {title}")
        for who, text in wording.trace_steps(each):
            terminal.say(f"--- {who}\n{text}".rstrip("\n"))


def _say_event(event: Event, state: RunState) -> None:
    if line := wording.journal_line(event, state):
        terminal.say(line)


@commands.command()
def web(
    run: RunOrNewest = None,
    port: Annotated[int, Option(min=0, max=65535, help="On loopback. Default: a free one.")] = 0,
    socket: Annotated[Path | None, Option(metavar="FILE", help="A Unix socket instead.")] = None,
    workspace: Workspace = None,
) -> None:
    """Serve the dashboard, to see and steer runs in a browser."""
    from ari_hpc.web.app import Dashboard
    from ari_hpc.web.server import serve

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
    from ari_hpc.web.page import write_report

    paths = options.run_paths(run, workspace)
    if out and (out.suffix.lower() not in (".html", ".htm") or not out.absolute().parent.is_dir()):
        raise BadInput(f"Cannot write {out}.", "Name an .html file in a folder that exists.")
    write_report(paths, out or paths.report)
    terminal.say(str(out or paths.report))


def renew_report(paths: PathManager) -> str:
    """Writes report.html after the run has changed. Returns where it is, or why it is not."""
    from ari_hpc.web.page import write_report

    try:
        write_report(paths, paths.report)
    except (AriError, OSError) as error:  # such as the full disk that has paused the run
        return f"not written: {error}"
    return str(paths.report)


@commands.command()
def watch(run: RunOrNewest = None, workspace: Workspace = None) -> None:
    """Follow a run in the terminal until it ends. Ctrl-C leaves it running."""
    reader = RunReader(options.run_paths(run, workspace))
    with suppress(KeyboardInterrupt):
        if sys.stdout.isatty():
            from ari_hpc.cli.live import show_live

            show_live(reader)
        else:
            _say_lines(reader)
    terminal.say()
    _say_status(status_of(reader))


def _say_lines(reader: RunReader) -> None:
    reader.on_event, reason = _say_event, ""
    while (status := status_of(reader)).is_under_way:
        if status.reason and status.reason != reason:
            terminal.say(reason := status.reason)
        time.sleep(1)
