"""Copies a node's code out of a checkpoint, with its report and all nodes as CSV."""

import csv
from pathlib import Path

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.reader import RunReader
from ari_hpc.checkpoint.sources import source_hashes
from ari_hpc.memory.verification import require_unchanged
from ari_hpc.search.node import ROOT, Node
from ari_hpc.search.tree import Tree
from ari_hpc.text import encodable, printable
from ari_hpc.views.status import status_of

_COLUMNS = ("node_id", "parent_id", "depth", "label", "status", "failure", "direction", "cause")


def export_node(paths: PathManager, name: str, folder: Path) -> str:
    """Returns the node's id."""
    run = RunReader(paths)
    status, node = status_of(run), run.finished_node(name)
    folders.require_unused(folder)
    require_unchanged(paths, [node, run.tree.nodes[ROOT]])
    source, report = paths.node(node.id), run.report(node)
    listed = {*source_hashes(paths, report, source.work)}
    listed |= {each.filename.removeprefix(f"{source.work.name}/") for each in report.artifacts}
    entries = folders.walk(source.work)
    texts = {
        source.report.name: report.model_dump_json(indent=1),
        "result.json": status.model_dump_json(indent=1),
        "changes.diff": run.diff(ROOT, node),
    }
    with atomic.naming_errors(folder / "code"):
        own = [each for each in entries if each.kind == "folder" or encodable(each.path) in listed]
        folders.copy(own, source.work, folder / "code")
        if source.measured.is_dir():
            measured = folders.walk(source.measured)
            folders.copy(measured, source.measured, folder / source.measured.name)
        for file, text in texts.items():
            (folder / file).write_text(text, encoding="utf-8")
        write_nodes(run.tree, folder / "nodes.csv")
    return node.id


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
    is_formula = cell.lstrip().startswith((*"=+-@", *"＝＋－＠"))
    return f"'{printable(cell)}" if is_formula else printable(cell)
