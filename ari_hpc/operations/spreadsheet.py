"""A run's nodes as CSV."""

import csv
from pathlib import Path

from ari_hpc.search.node import Node
from ari_hpc.search.tree import Tree
from ari_hpc.text import printable

_COLUMNS = ("node_id", "parent_id", "depth", "label", "status", "failure", "direction", "cause")


def write_nodes(tree: Tree, file: Path) -> None:
    results = (node.result for node in tree.nodes.values() if node.result)
    names = [*dict.fromkeys(name for result in results for name in result.metrics)]
    # Without the byte order mark, Excel misreads all but ASCII.
    with file.open("w", encoding="utf-8-sig", newline="") as stream:
        rows: list[list[object]] = [
            [*_COLUMNS, *names],
            *(_row(node, names) for node in tree.nodes.values()),
        ]
        csv.writer(stream).writerows(map(_inert, row) for row in rows)


def _row(node: Node, names: list[str]) -> list[object]:
    result, place = node.result, [node.id, node.parent_id, node.depth, node.label, node.status]
    failure, cause = node.failure or (None, None)
    account = [failure, node.direction, cause]
    return [*place, *account, *(result and result.metrics.get(name) for name in names)]


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    return "'" * cell.lstrip().startswith((*"=+-@", *"＝＋－＠")) + printable(cell)
