"""Starts a local array: `python -m ari_scheduler.local_array STEM COUNT MODULE ARGUMENTS`.

The module is imported once and then forked, so a wide array starts as fast as a single task.
"""

import importlib
import json
import os
import runpy
import sys
from dataclasses import asdict
from pathlib import Path

from ari_scheduler.identity import LOCAL_INDEX
from ari_scheduler.processes import Process


def main() -> None:
    stem, count, module, *arguments = sys.argv[1:]
    importlib.import_module(module)
    processes = []
    for index in range(int(count)):
        pid = os.fork()
        if pid == 0:
            _detach(log=f"{stem}.{index}.log")
            os.environ[LOCAL_INDEX] = str(index)
            sys.argv[1:] = arguments
            del sys.modules[module]  # its imports stay loaded, which is the costly part
            runpy.run_module(module, run_name="__main__")
            return
        processes.append(asdict(Process.of(pid)))
    listing = Path(f"{stem}.partial")
    listing.write_text(json.dumps(processes))
    listing.rename(f"{stem}.processes")
    os._exit(0)  # unloading the modules would take longer than all the forks


def _detach(log: str) -> None:
    os.setsid()
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    os.dup2(descriptor, sys.stdout.fileno())
    os.dup2(descriptor, sys.stderr.fileno())


if __name__ == "__main__":
    main()
