"""Finds the node that a user means."""

from ari_hpc.checkpoint.paths import NodeFolder, PathManager
from ari_hpc.checkpoint.pool import Claim
from ari_hpc.checkpoint.record import read_record
from ari_hpc.checkpoint.report import NodeReport
from ari_hpc.checkpoint.sources import read_report
from ari_hpc.checkpoint.trace import Trace
from ari_hpc.coordinator.state import RunState
from ari_hpc.errors import BadInput
from ari_hpc.search import confirming
from ari_hpc.search.node import ROOT, Node, node_id
from ari_hpc.search.tree import Tree


def find_node(paths: PathManager, name: str) -> Node:
    return node_in(RunState.replay(paths, read_record(paths)).tree, name, paths.run_id)


def node_in(tree: Tree, name: str, run_id: str) -> Node:
    number = name.removeprefix("node_")
    wanted = (
        node_id(int(number))
        if number.isdecimal() and len(number) < 20
        else {"root": ROOT}.get(name, "")
    )
    node = confirming.best_node(tree) if name == "best" else tree.nodes.get(wanted)
    if node is None:
        raise BadInput(
            f"{run_id} has no node `{name}`.", f"`ari-hpc list {run_id}` shows its nodes."
        )
    return node


def find_finished(paths: PathManager, name: str) -> Node:
    return finished(find_node(paths, name), paths.run_id)


def finished(node: Node, run_id: str) -> Node:
    if node.result is None:
        raise BadInput(
            f"{node.id} is still {node.status}.",
            f"`ari-hpc logs {run_id} {node.id}` shows what it has done so far.",
        )
    return node


def report_of(paths: PathManager, node: Node) -> NodeReport:
    """The stored report never changes, so what a confirmation found later is added here."""
    report = read_report(paths, node.id)
    if node.refuted and node.failure:
        report.fail(*node.failure)
    return report


def lost_traces(paths: PathManager, node: Node) -> dict[int, Trace]:
    """By the number of the attempt."""
    found = {Claim.named(file.stem).attempt: file for file in paths.lost.glob(f"{node.id}@*.jsonl")}
    return {attempt: Trace(found[attempt]) for attempt in sorted(found)}


def folder_of(paths: PathManager, node: Node) -> NodeFolder:
    if node.result is None and node.task:
        return paths.attempt(Claim(node.id, node.attempt, node.task).name)
    return paths.node(node.id)
