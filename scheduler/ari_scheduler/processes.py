"""Recognises a process later on, although its id may have been given to another."""

import os
import socket
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Process:
    host: str
    pid: int
    started: str | None

    @classmethod
    def of(cls, pid: int) -> "Process":
        return cls(socket.gethostname(), pid, _start_of(pid))

    @property
    def is_here(self) -> bool:
        return self.host == socket.gethostname()

    def is_running_here(self) -> bool:
        return self.is_here and self.started is not None and _start_of(self.pid) == self.started


def seconds_since_start() -> float:
    """Of this process, with the time that its imports took."""
    started = int(_start_of(os.getpid()) or 0) / os.sysconf("SC_CLK_TCK")
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started


def _start_of(pid: int) -> str | None:
    """Clock ticks since boot, which, unlike a date, do not move when the clock is set."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if fields[0] == "Z" else fields[19]
