"""Finds the node that a user means."""

from ari_hpc.checkpoint.paths import NodeFolder, PathManager
from ari_hpc.checkpoint.pool import Claim
from ari_hpc.checkpoint.record import read_record
from ari_hpc.coordinator.state import RunState
from ari_hpc.errors import BadInput
from ari_hpc.search import decisions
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
    node = decisions.best_node(tree) if name == "best" else tree.nodes.get(wanted)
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


def folder_of(paths: PathManager, node: Node) -> NodeFolder:
    if node.result is None and node.task:
        return paths.attempt(Claim(node.id, node.attempt, node.task).name)
    return paths.node(node.id)
