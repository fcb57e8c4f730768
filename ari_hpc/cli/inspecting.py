"""`status`, `list`, `show`, `diff` and `logs`."""

import gc
from typing import Annotated

import typer

from ari_hpc.checkpoint.diff import diff_since
from ari_hpc.checkpoint.find import all_runs
from ari_hpc.checkpoint.journal import read_events
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import read_record
from ari_hpc.checkpoint.sources import read_report
from ari_hpc.checkpoint.trace import Trace
from ari_hpc.cli import options, terminal
from ari_hpc.cli.options import AsJson, NodeName, RunName, RunOrNewest, Workspace
from ari_hpc.coordinator.state import RunState
from ari_hpc.errors import AriError
from ari_hpc.operations import node_wording, wording
from ari_hpc.operations.following import Follower
from ari_hpc.operations.nodes import find_finished, find_node, folder_of, lost_traces, report_of
from ari_hpc.operations.status import Status, read_status
from ari_hpc.search.node import Node
from ari_hpc.settings.sources import workspace_path

commands = typer.Typer()


@commands.command()
def status(run: RunOrNewest = None, as_json: AsJson = False, workspace: Workspace = None) -> None:
    """How a run stands, and its best result."""
    gc.disable()  # a quarter of the time of a large run's fold, in a process that ends at once
    found = read_status(options.run_paths(run, workspace))
    if as_json:
        terminal.say_json(found.model_dump(mode="json"))
        return
    terminal.say_table(wording.status_rows(found))
    if found.reason:
        terminal.say(f"\n{found.reason}")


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
    tree = RunState.replay(paths, read_record(paths)).tree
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
    paths = options.run_paths(run, workspace)
    report = report_of(paths, find_finished(paths, node))
    if as_json:
        terminal.say_json(report.model_dump(mode="json"))
    else:
        terminal.say_table(node_wording.report_rows(report, paths.node(report.node_id)))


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
    paths = options.run_paths(run, workspace)
    found = find_finished(paths, node)
    base = find_finished(paths, against).id if against else found.parent_id
    text = diff_since(paths, base, paths.node(found.id).work, read_report(paths, found.id))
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
        _say_trace(paths, find_node(paths, node), as_json)
    elif as_json:
        terminal.say_json([event.model_dump(mode="json") for event in read_events(paths.journal)])
    else:
        _say_journal(paths)


def _say_trace(paths: PathManager, node: Node, as_json: bool) -> None:
    trace = Trace(folder_of(paths, node).trace)
    if as_json:
        terminal.say_json(list(trace.entries()))
        return
    lost = {f"attempt {n}, which was lost": each for n, each in lost_traces(paths, node).items()}
    for title, each in {**lost, f"attempt {node.attempt}": trace}.items():
        if lost:
            terminal.say(f"=== {title}")
        for who, text in node_wording.trace_steps(each):
            terminal.say(f"--- {who}\n{text}".rstrip("\n"))


def _say_journal(paths: PathManager) -> None:
    follower = Follower(paths)
    for event in follower.news():
        if line := wording.journal_line(event, follower.state):
            terminal.say(line)
