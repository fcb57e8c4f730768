"""Finds the processes below this one.

It is for the supervisor, whose start must be quick, so it imports neither psutil nor pathlib.
"""
# ruff: noqa: PTH123

import os


class ProcessTree:
    """The caller must adopt orphans. Then no process ever enters or leaves its tree."""

    def __init__(self) -> None:
        # With the inode, since an id may be given to another process.
        self._is_below: dict[tuple[int, int], bool] = {}

    def pids(self) -> list[int]:
        """Only new processes are looked at, so a machine with thousands of others costs little."""
        with os.scandir("/proc") as entries:
            present = {int(each.name): each.inode() for each in entries if each.name.isdigit()}
        known = {key[0]: self._is_below[key] for key in present.items() if key in self._is_below}
        known[os.getpid()] = True
        for pid in present:
            _classify(pid, known)
        self._is_below = {key: known[key[0]] for key in present.items() if key[0] in known}
        return [pid for pid in present if known.get(pid) and pid != os.getpid()]


def _classify(pid: int, known: dict[int, bool]) -> None:
    line = []
    while pid and pid not in known:
        fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        if not fields:
            return  # it has just ended, and the next look finds its children's new parent
        line.append(pid)
        pid = int(fields[1])
    known.update(dict.fromkeys(line, known.get(pid, False)))


def read(path: str) -> bytes:
    """Empty if the process has ended, or may not be looked at."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
