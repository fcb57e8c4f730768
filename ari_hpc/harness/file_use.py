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
    """Make it while nothing runs in the folder, and ask it when the command has ended."""

    def __init__(self, folder: Path, entries: Iterable[Entry]) -> None:
        self._folder = folder
        self._before = {entry.path: self._armed(entry) for entry in entries if entry.kind == "file"}

    def look(self, left: Iterable[Entry]) -> tuple[set[str], set[str], set[str]]:
        """The files that were read, those that were written, and those touched in any way."""
        now = {e.path: self._times(e) for e in left if e.kind == "file" and e.path in self._before}
        read = {path for path, times in now.items() if times.read != self._before[path].read}
        written = {path for path, t in now.items() if t.written != self._before[path].written}
        touched = {path for path, t in now.items() if t.changed != self._before[path].changed}
        return read, written, written | touched | (self._before.keys() - now.keys())

    def _armed(self, entry: Entry) -> _Times:
        """Linux notes a read only if the file has changed since the last one."""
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
    """False on a file system that keeps no access times, or keeps them late."""
    with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as stream:
        stream.write(b"x")
        os.utime(stream.name, (0, 0))
        Path(stream.name).read_bytes()
        return Path(stream.name).stat().st_atime > 0
