"""Starts a local array: `python -m ari_scheduler.local_array MODULE`.

The module is imported once and then forked, so a wide array starts as fast as a single task.
The request comes on stdin, as JSON, so the import can be done before the request is known.
"""

import gc
import importlib
import json
import os
import runpy
import sys
from dataclasses import asdict
from pathlib import Path

from ari_scheduler.processes import LOCAL_INDEX, Process


def main() -> None:
    importlib.import_module(module := sys.argv[1])
    if not (message := sys.stdin.read()):
        os._exit(0)
    stem, count, arguments = json.loads(message)
    gc.freeze()  # or each task would copy all these pages, just to look for garbage in them
    processes = []
    for index in range(count):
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
