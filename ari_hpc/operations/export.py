"""Copies a node's code out of a checkpoint, with what a reader needs beside it."""

from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.diff import diff_since, read_report
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.operations.following import Follower
from ari_hpc.operations.nodes import finished, node_in
from ari_hpc.operations.spreadsheet import write_nodes
from ari_hpc.operations.status import status_of
from ari_hpc.search.node import ROOT


def export_node(paths: PathManager, name: str, folder: Path) -> str:
    """Returns the node's id."""
    run = Follower(paths).caught_up()
    node = finished(node_in(run.state.tree, name, paths.run_id), paths.run_id)
    folders.require_unused(folder)
    source, report = paths.node(node.id), read_report(paths, node.id)
    folders.copy(folders.walk(source.work), source.work, folder / "code")
    if source.measured.is_dir():
        folders.copy(folders.walk(source.measured), source.measured, folder / source.measured.name)
    texts = {
        source.report.name: report.model_dump_json(indent=1),
        "result.json": status_of(run).model_dump_json(indent=1),
        "changes.diff": diff_since(paths, ROOT, source.work, report),
    }
    for file, text in texts.items():
        (folder / file).write_text(text, encoding="utf-8")
    write_nodes(run.state.tree, folder / "nodes.csv")
    return node.id
