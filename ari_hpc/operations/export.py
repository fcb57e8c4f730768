"""Copies a node's code out of a checkpoint, with what a reader needs beside it."""

from pathlib import Path

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.diff import diff_since
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.sources import source_hashes
from ari_hpc.memory.verification import require_unchanged
from ari_hpc.operations.following import Follower
from ari_hpc.operations.nodes import finished, node_in, report_of
from ari_hpc.operations.spreadsheet import write_nodes
from ari_hpc.operations.status import status_of
from ari_hpc.search.node import ROOT
from ari_hpc.text import encodable


def export_node(paths: PathManager, name: str, folder: Path) -> str:
    """Returns the node's id."""
    run = Follower(paths).caught_up()
    node = finished(node_in(run.state.tree, name, paths.run_id), paths.run_id)
    folders.require_unused(folder)
    require_unchanged(paths, [node, run.state.tree.nodes[ROOT]])
    source, report = paths.node(node.id), report_of(paths, node)
    listed = {*source_hashes(paths, report, source.work)}
    listed |= {each.filename.removeprefix(f"{source.work.name}/") for each in report.artifacts}
    entries = folders.walk(source.work)
    texts = {
        source.report.name: report.model_dump_json(indent=1),
        "result.json": status_of(run).model_dump_json(indent=1),
        "changes.diff": diff_since(paths, ROOT, source.work, report),
    }
    with atomic.naming_errors(folder / "code"):
        own = [each for each in entries if each.kind == "folder" or encodable(each.path) in listed]
        folders.copy(own, source.work, folder / "code")
        if source.measured.is_dir():
            measured = folders.walk(source.measured)
            folders.copy(measured, source.measured, folder / source.measured.name)
        for file, text in texts.items():
            (folder / file).write_text(text, encoding="utf-8")
        write_nodes(run.state.tree, folder / "nodes.csv")
    return node.id
