"""A finished node's sources: which files they are, and whether they are still as measured."""

from collections.abc import Container
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.conditions import NotAsMeasured
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.report import NodeReport
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.text import encodable


def read_report(paths: PathManager, node_id: str) -> NodeReport:
    return NodeReport.model_validate_json(paths.node(node_id).report.read_bytes())


def source_hashes(paths: PathManager, report: NodeReport, work: Path) -> dict[str, str]:
    """By the names that the report gives them. `work` is where they are stored."""
    if report.outputs is not None:
        return report.files_changed.hashes
    secrets = Secrets()  # format 1 stored them too
    hashes = _hashes_of_format_1(paths, report)
    return {name: sha for name, sha in hashes.items() if not secrets.is_secret(name, work / name)}


def _hashes_of_format_1(paths: PathManager, report: NodeReport) -> dict[str, str]:
    """A file's hash stood only in the report of the node that wrote it, if any did."""
    ancestors = (read_report(paths, name) for name in reversed(report.ancestor_ids))
    while report.parent_id and not report.hostname and not report.files_changed.hashes:
        report = next(ancestors)  # it was lost, and was given its parent's files
    hashes = report.files_changed.hashes
    while not all(hashes.values()) and (ancestor := next(ancestors, None)):
        earlier = ancestor.files_changed.hashes
        hashes = {name: sha or earlier.get(name, "") for name, sha in hashes.items()}
    start = {encodable(entry.path): entry for entry in folders.walk(paths.start)}
    return {
        name: sha or (folders.sha256(paths.start, start[name]) if name in start else "")
        for name, sha in hashes.items()
    }


def known_outputs(root: NodeReport, report: NodeReport) -> list[str]:
    """What the commands have written in this node's lineage."""
    if report.outputs is not None:
        return report.outputs
    # Format 1 went by what measuring the root had left.
    made = (each.filename.removeprefix("measured/") for each in root.artifacts)
    given = root.files_changed.hashes
    return [name for name in made if name not in given]


def source_entries(paths: PathManager, report: NodeReport) -> list[Entry]:
    """Its files and links, without its outputs."""
    work = paths.node(report.node_id).work
    return _entries_named(work, source_hashes(paths, report, work))


def _entries_named(work: Path, names: Container[str]) -> list[Entry]:
    entries = folders.walk_if_there(work)
    return [each for each in entries if each.kind != "folder" and encodable(each.path) in names]


def source_problems(work: Path, recorded: dict[str, str], found: dict[str, str]) -> dict[str, str]:
    """`missing` or `changed`, by the file's name in the node's folder."""
    found = {encodable(name): sha for name, sha in found.items()}
    return {
        f"{work.name}/{name}": "changed" if name in found else "missing"
        for name, sha in recorded.items()
        if found.get(name) != sha
    }


class Hashed:
    """Reads a file once, however many nodes share it."""

    def __init__(self) -> None:
        self._by_inode: dict[tuple[int, int], str] = {}

    def sha256(self, folder: Path, entry: Entry) -> str:
        status = (folder / entry.path).lstat()
        if (inode := (status.st_dev, status.st_ino)) not in self._by_inode:
            self._by_inode[inode] = folders.sha256(folder, entry)
        return self._by_inode[inode]


def check_sources(paths: PathManager, report: NodeReport, hashed: Hashed) -> dict[str, str]:
    work = paths.node(report.node_id).work
    recorded = source_hashes(paths, report, work)
    found = {entry.path: hashed.sha256(work, entry) for entry in _entries_named(work, recorded)}
    return source_problems(work, recorded, found)


def require_as_measured(node_id: str, problems: dict[str, str]) -> None:
    if problems:
        raise NotAsMeasured(
            f"{next(iter(problems))} of {node_id} is not what was measured.",
            "Restore it. `ari-hpc memory audit` lists all such files.",
        )
