"""Starts a process that outlives the user's shell."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from ari_hpc.errors import AriError
from ari_hpc.text import log_tail
from ari_scheduler.commands import python_command


def detach(module: str, arguments: list[str], log: Path, until: Callable[[], bool]) -> None:
    with log.open("a") as output:
        process = subprocess.Popen(
            [*python_command(module), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    while not until():
        if process.poll() is not None and not until():
            raise AriError(f"The {log.stem} process ended at once:", log_tail(log))
        time.sleep(0.05)
