"""A finished node's sources: which they are, whether they are as measured, and their diff."""

import difflib
import filecmp
import os
import stat
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.conditions import NotAsMeasured
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.domain.report import NodeReport
from ari_hpc.filetypes import is_code
from ari_hpc.text import encodable

MAX_TEXT_BYTES = 256 * 1024
MAX_CODE_BYTES = 4 * 1024**2


def read_report(paths: PathManager, node_id: str) -> NodeReport:
    return NodeReport.model_validate_json(paths.node(node_id).report.read_bytes())


def source_hashes(paths: PathManager, report: NodeReport, work: Path) -> dict[str, str]:
    """Returns the sources' hashes by their names in the report. `work` holds the files."""
    if report.outputs is not None:
        return report.files_changed.hashes
    secrets = Secrets()  # format 1 stored them too
    hashes = _hashes_of_format_1(paths, report)
    return {name: sha for name, sha in hashes.items() if not secrets.is_secret(name, work / name)}


def _hashes_of_format_1(paths: PathManager, report: NodeReport) -> dict[str, str]:
    """Format 1 has a file's hash only in the report of the node that wrote it, if any did."""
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
    """Returns the files that the commands have written in this node's lineage."""
    if report.outputs is not None:
        return report.outputs
    # Format 1 went by what measuring the root had left.
    made = (each.filename.removeprefix("measured/") for each in root.artifacts)
    given = root.files_changed.hashes
    return [name for name in made if name not in given]


def source_entries(paths: PathManager, report: NodeReport) -> list[Entry]:
    """Returns a node's files and links, without its outputs."""
    work = paths.node(report.node_id).work
    return _entries_named(work, source_hashes(paths, report, work))


def _entries_named(work: Path, names: Container[str]) -> list[Entry]:
    entries = folders.walk_if_there(work)
    return [each for each in entries if each.kind != "folder" and encodable(each.path) in names]


def source_problems(work: Path, recorded: dict[str, str], found: dict[str, str]) -> dict[str, str]:
    """Maps the path of each source that differs to `missing` or `changed`."""
    found = {encodable(name): sha for name, sha in found.items()}
    return {
        f"{work.name}/{name}": "changed" if name in found else "missing"
        for name, sha in recorded.items()
        if found.get(name) != sha
    }


class HashCache:
    """Reads a file once, however many nodes share it."""

    def __init__(self) -> None:
        self._by_inode: dict[tuple[int, int], str] = {}

    def sha256(self, folder: Path, entry: Entry) -> str:
        status = (folder / entry.path).lstat()
        if (inode := (status.st_dev, status.st_ino)) not in self._by_inode:
            self._by_inode[inode] = folders.sha256(folder, entry)
        return self._by_inode[inode]


def check_sources(paths: PathManager, report: NodeReport, hashed: HashCache) -> dict[str, str]:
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


@dataclass(frozen=True)
class FileDiff:
    name: str
    change: str  # added, changed or deleted
    is_code: bool
    text: str


def diff_since(paths: PathManager, base_id: str | None, work: Path, report: NodeReport) -> str:
    return "".join(each.text for each in file_diffs(paths, base_id, work, report))


def file_diffs(
    paths: PathManager, base_id: str | None, work: Path, report: NodeReport
) -> Iterator[FileDiff]:
    """Compares the files of `report` in `work` with those of `base_id`, or with nothing."""
    after = _files(paths, report, work)
    before = _files(paths, read_report(paths, base_id), paths.node(base_id).work) if base_id else {}
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        if old and new and _is_same_file(old, new):
            continue
        code = any(is_code(file) for file in (old, new) if file)
        if text := "".join(_diff(name, old, new, code)):
            change = "added" if not old else "changed" if new else "deleted"
            yield FileDiff(name, change, code, encodable(text))


def _files(paths: PathManager, report: NodeReport, work: Path) -> dict[str, Path]:
    return {name: work / name for name in source_hashes(paths, report, work)}


def _diff(name: str, old: Path | None, new: Path | None, code: bool) -> Iterator[str]:
    if old and new and _is_plain(old) and _is_plain(new):
        if _mode(old) != _mode(new):
            yield f"diff --git a/{name} b/{name}\nold mode {_mode(old)}\nnew mode {_mode(new)}\n"
        if filecmp.cmp(old, new, shallow=False):
            return
    labels = f"a/{name}" if old else "/dev/null", f"b/{name}" if new else "/dev/null"
    old_lines, new_lines = _lines(old, code), _lines(new, code)
    if old_lines is None or new_lines is None:
        yield f"Binary or large files {labels[0]} and {labels[1]} differ\n"
    elif not old_lines and not new_lines:
        yield f"Empty files {labels[0]} and {labels[1]} differ\n"
    else:
        for line in difflib.unified_diff(old_lines, new_lines, *labels):
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _is_plain(path: Path) -> bool:
    return not path.is_symlink() and path.is_file()


def _is_same_file(old: Path, new: Path) -> bool:
    try:
        return os.path.samestat(old.lstat(), new.lstat())
    except OSError:
        return False


def _mode(file: Path) -> str:
    return "100755" if file.stat().st_mode & stat.S_IXUSR else "100644"


def _lines(path: Path | None, code: bool) -> list[str] | None:
    """Returns None for a binary or large file. Code may be larger, and may hold NUL bytes."""
    if path is None:
        return []
    if path.is_symlink():
        return [f"link to {path.readlink()}\n"]
    if not path.is_file() or path.stat().st_size > (MAX_CODE_BYTES if code else MAX_TEXT_BYTES):
        return None
    content = path.read_bytes()
    if b"\0" in content and not code:
        return None
    lines = content.replace(b"\0", rb"\0").splitlines(keepends=True)
    return [line.decode(errors="replace") for line in lines]
