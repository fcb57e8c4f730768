"""The log that an admin reads when something goes wrong. Each process has a file of its own."""

import logging
import os
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ari_hpc.text import log_tail, printable
from ari_scheduler.processes import this_job_id

# It stays silent in a program that imports us, and in the commands that only look at a run.
log = logging.getLogger("ari_hpc")
log.addHandler(logging.NullHandler())
log.propagate = False
log.setLevel(logging.INFO)

_ROUTINE_OR_PREFIX = re.compile(
    r"^[\d-]{10} [\d:+-]{13} (INFO .*\n?|WARNING |ERROR )", re.MULTILINE
)


class _LogHandler(logging.Handler):
    def __init__(self, file: Path | None) -> None:
        super().__init__()
        self.file = file
        self.formatter = logging.Formatter("{asctime} {levelname} {message}", "%F %T%z", "{")

    def emit(self, record: logging.LogRecord) -> None:
        # Further lines are indented, so that no quoted text can pass for an entry.
        entry = "\n    ".join(printable(self.format(record)).splitlines())
        with suppress(OSError):  # a full disk is reported by the write that needed it
            if self.file is None:
                print(entry, file=sys.stderr, flush=True)
                return
            with self.file.open("a", encoding="utf-8") as stream:
                print(entry, file=stream)


@contextmanager
def logging_to(file: Path | None) -> Iterator[None]:
    """Without a file it logs to stderr, which the scheduler writes to the task's log file."""
    handler = _LogHandler(file)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def problems_in(file: Path) -> str:
    """Returns the end of a task's log for a cause, which models read: without routine or times."""
    return log_tail(file, without=_ROUTINE_OR_PREFIX)


def describe_process() -> str:
    job = f", in Slurm job {job_id}" if (job_id := this_job_id()) else ""
    return f"process {os.getpid()} on {socket.gethostname()}{job}"
