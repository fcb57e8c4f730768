"""Walks, hashes and copies folders that a model has worked in. No link is ever followed."""

# Over many small files, making Path objects costs more than the copying.
# ruff: noqa: PTH101, PTH116, PTH123

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ari_hpc.checkpoint import atomic
from ari_hpc.errors import BadInput

MAX_ENTRIES = 200_000
MAX_DEPTH = 100
SYNCS_AT_ONCE = 16

# Tools leave these behind by themselves; they are neither changes nor worth keeping.
CACHES = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".cache"}
    | {".ipynb_checkpoints", ".DS_Store", ".git"}
)


class TooLarge(Exception):
    pass


@dataclass(frozen=True)
class Entry:
    path: str  # relative to the folder that was walked
    kind: Literal["file", "link", "folder"]
    size: int = 0
    executable: bool = False


def walk(
    folder: Path,
    max_bytes: float = float("inf"),
    skip: Callable[[str], bool] = CACHES.__contains__,
    enters: Callable[[Path], bool] = lambda folder: True,
) -> list[Entry]:
    """Lists files, links and folders, each folder before its content, but no pipe or device."""
    entries: list[Entry] = []
    size = 0
    for entry in _entries(folder, "", skip, enters):
        entries.append(entry)
        size += entry.size
        if len(entries) > MAX_ENTRIES:
            raise TooLarge(f"more than {MAX_ENTRIES:,} files")
        if size > max_bytes:
            raise TooLarge(f"more than {max_bytes / 1024**2:,.0f} MB (`files.max_size`)")
    return entries


def walk_if_there(folder: Path, max_bytes: float = float("inf")) -> list[Entry]:
    return walk(folder, max_bytes) if folder.is_dir() else []


def _entries(
    folder: Path, prefix: str, skip: Callable[[str], bool], enters: Callable[[Path], bool]
) -> Iterator[Entry]:
    if prefix.count("/") > MAX_DEPTH or len(os.fsencode(prefix)) > 2048:
        raise TooLarge("folders that nest too deeply")
    for child in sorted(os.scandir(folder), key=lambda child: child.name):
        if skip(child.name):
            continue
        path = prefix + child.name
        status = child.stat(follow_symlinks=False)
        if stat.S_ISDIR(status.st_mode):
            yield Entry(path, "folder")
            if enters(Path(child.path)):
                yield from _entries(Path(child.path), f"{path}/", skip, enters)
        elif stat.S_ISLNK(status.st_mode):
            yield Entry(path, "link")
        elif stat.S_ISREG(status.st_mode):
            yield Entry(path, "file", status.st_size, bool(status.st_mode & stat.S_IXUSR))


def sha256(folder: Path, entry: Entry) -> str:
    if entry.kind == "file" and entry.size < 2**18:  # file_digest would set up a larger buffer
        with open(f"{folder}/{entry.path}", "rb", buffering=0) as stream:
            return hashlib.sha256(stream.read()).hexdigest()
    return sha256_of_file_or_link(folder / entry.path)


def sha256_of_file_or_link(path: Path) -> str:
    """Hashes a file's content, or the path that a link points to."""
    if path.is_symlink():
        return hashlib.sha256(b"link to " + bytes(path.readlink())).hexdigest()
    return sha256_of(path)


def sha256_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def copy(entries: Collection[Entry], source: Path, target: Path) -> None:
    """Makes a writable copy that shares nothing with its source."""
    for entry in _lay_out(entries, target):
        _copy(entry, f"{source}/{entry.path}", f"{target}/{entry.path}", mode=0o666)


def copy_over(entries: Collection[Entry], source: Path, target: Path) -> None:
    """Copies after removing whatever is in the way, which may be a link to anywhere."""
    for entry in entries:
        place = target
        for name in entry.path.split("/"):
            place /= name
            if place.is_symlink() or (place.exists() and not place.is_dir()):
                place.parent.chmod(stat.S_IRWXU)
                place.unlink()
        remove(place)
    copy(entries, source, target)


def store(entries: Collection[Entry], source: Path, target: Path) -> None:
    store_from({entry: source / entry.path for entry in entries}, target)


def store_from(sources: Mapping[Entry, Path], target: Path) -> None:
    """Copies into the checkpoint, synced and read-only, since other nodes will `share` it."""
    for entry in _lay_out(sources, target):
        _copy(entry, str(sources[entry]), f"{target}/{entry.path}", mode=0o444)
    # Syncing afterwards and in parallel lets the file system commit many files at once.
    with ThreadPoolExecutor(SYNCS_AT_ONCE) as threads:
        list(threads.map(atomic.sync, (target / e.path for e in sources if e.kind == "file")))


def share(entries: Collection[Entry], source: Path, target: Path) -> None:
    """Hard-links stored files, which costs neither bytes nor inodes."""
    unshared = []
    for entry in _lay_out(entries, target):
        try:
            os.link(f"{source}/{entry.path}", f"{target}/{entry.path}", follow_symlinks=False)
        except OSError:  # some file systems have no hard links, and all limit their number
            unshared.append(entry)
    store(unshared, source, target)


def _lay_out(entries: Collection[Entry], target: Path) -> list[Entry]:
    """Makes every folder, and returns the files and links."""
    folders = {e.path if e.kind == "folder" else e.path.rpartition("/")[0] for e in entries}
    for folder in sorted({"", *folders}):
        (target / folder).mkdir(parents=True, exist_ok=True)
    return [entry for entry in entries if entry.kind != "folder"]


def _copy(entry: Entry, source: str, target: str, mode: int) -> None:
    shutil.copyfile(source, target, follow_symlinks=False)
    if entry.kind == "file":
        status = os.stat(source)
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))  # `make` goes by them
        if mode != 0o666 or entry.executable:
            allowed = os.stat(target).st_mode & mode  # what the user's umask leaves
            os.chmod(target, allowed | ((allowed & 0o444) >> 2 if entry.executable else 0))


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is in use.", "Name a new or empty folder.")


def restore_permissions(folder: Path) -> None:
    """Gives the owner back the access that a program in the sandbox may have taken away."""
    waiting = [folder]
    while waiting:
        path = waiting.pop()
        with suppress(OSError):
            mode = path.lstat().st_mode
            wanted = stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR
            if mode & wanted != wanted and not stat.S_ISLNK(mode):
                path.chmod(mode | wanted)
            if stat.S_ISDIR(mode):
                waiting.extend(path.iterdir())


def remove(folder: Path) -> None:
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():
            restore_permissions(folder)
            shutil.rmtree(folder, ignore_errors=True)
