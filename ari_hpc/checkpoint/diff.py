"""What a node's files changed, as a unified diff."""

import difflib
import filecmp
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.report import NodeReport
from ari_hpc.checkpoint.sources import read_report, source_hashes
from ari_hpc.filetypes import is_code
from ari_hpc.text import encodable

MAX_TEXT_BYTES = 256 * 1024
MAX_CODE_BYTES = 4 * 1024**2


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
    """From the finished node `base_id`, or from nothing, to the files of `report` in `work`."""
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
    """Code is shown even if it is long, or holds a byte that would make it pass for binary."""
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
