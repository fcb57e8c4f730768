"""Finds out from their time stamps which files a command read, and which it wrote."""

import os
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ari_hpc.checkpoint.folders import Entry


class _Times(NamedTuple):
    read: int
    written: int
    changed: int  # a program can set the other two back, but not this one


class FileWatch:
    """Create it while nothing runs in the folder, and call `look` after the command ends."""

    def __init__(self, folder: Path, entries: Iterable[Entry]) -> None:
        self._folder = folder
        self._before = {entry.path: self._reset(entry) for entry in entries if entry.kind == "file"}

    def file_use(self, left: Iterable[Entry]) -> tuple[set[str], set[str], set[str]]:
        """Returns the files that were read, those written, and those touched in any way."""
        now = {e.path: self._times(e) for e in left if e.kind == "file" and e.path in self._before}
        read = {path for path, times in now.items() if times.read != self._before[path].read}
        written = {path for path, t in now.items() if t.written != self._before[path].written}
        touched = {path for path, t in now.items() if t.changed != self._before[path].changed}
        return read, written, written | touched | (self._before.keys() - now.keys())

    def _reset(self, entry: Entry) -> _Times:
        """Resets the access time: Linux notes a read only if the file changed since the last."""
        times = self._times(entry)
        if times.read < times.changed:
            return times
        os.utime(f"{self._folder}/{entry.path}", ns=(0, times.written))
        return self._times(entry)

    def _times(self, entry: Entry) -> _Times:
        status = os.lstat(f"{self._folder}/{entry.path}")
        return _Times(status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns)


@cache
def notes_reads(folder: Path) -> bool:
    """Says whether the file system updates a file's access time as soon as it is read."""
    with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as stream:
        stream.write(b"x")
        os.utime(stream.name, (0, 0))
        Path(stream.name).read_bytes()
        return Path(stream.name).stat().st_atime > 0
