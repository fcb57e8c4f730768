"""What a node's files changed, as a unified diff."""

import difflib
import filecmp
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.report import NodeReport
from ari_hpc.text import encodable

MAX_TEXT_BYTES = 256 * 1024


def read_report(paths: PathManager, node_id: str) -> NodeReport:
    return NodeReport.model_validate_json(paths.node(node_id).report.read_bytes())


def diff_since(
    paths: PathManager,
    base_id: str | None,
    work: Path,
    report: NodeReport,
    is_withheld: Callable[[str, Path], bool] = lambda name, file: False,
) -> str:
    """From the finished node `base_id`, or from nothing, to the files of `report` in `work`."""
    after = _files(work, report.files_changed.present)
    before = {}
    if base_id:
        before = _files(paths.node(base_id).work, read_report(paths, base_id).files_changed.present)
    withheld = {name for name, file in (*before.items(), *after.items()) if is_withheld(name, file)}
    names = sorted((before.keys() | after.keys()) - withheld)
    return encodable("".join(line for n in names for line in _diff(n, before.get(n), after.get(n))))


def _files(folder: Path, names: Iterable[str]) -> dict[str, Path]:
    return {name: folder / name for name in names}


def _diff(name: str, old: Path | None, new: Path | None) -> Iterator[str]:
    if old and new and _is_plain(old) and _is_plain(new) and _same_bytes(old, new):
        return
    labels = f"a/{name}" if old else "/dev/null", f"b/{name}" if new else "/dev/null"
    old_lines, new_lines = _lines(old), _lines(new)
    if old_lines is None or new_lines is None:
        yield f"Binary or large files {labels[0]} and {labels[1]} differ\n"
        return
    for line in difflib.unified_diff(old_lines, new_lines, *labels):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _is_plain(path: Path) -> bool:
    return not path.is_symlink() and path.is_file()


def _same_bytes(old: Path, new: Path) -> bool:
    return old.samefile(new) or filecmp.cmp(old, new, shallow=False)


def _lines(path: Path | None) -> list[str] | None:
    if path is None:
        return []
    if path.is_symlink():
        return [f"link to {path.readlink()}\n"]
    if not path.is_file() or path.stat().st_size > MAX_TEXT_BYTES:
        return None
    content = path.read_bytes()
    if b"\0" in content:
        return None
    return [line.decode(errors="replace") for line in content.splitlines(keepends=True)]
