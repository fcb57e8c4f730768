"""The life of a run's relay: `python -m ari_hpc.runs.relay CHECKPOINT TOKEN_HASH`."""

import os
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.lease import latest_lease
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import read_record
from ari_hpc.errors import AriError
from ari_hpc.llm.endpoints import RelayRecord, locate
from ari_hpc.llm.relay import Relay
from ari_hpc.views.status import read_status
from ari_scheduler.processes import Process

CHECK_SECONDS = 1
LOOK_SECONDS = 600


def read_relay_record(paths: PathManager) -> RelayRecord | None:
    with suppress(FileNotFoundError):
        return RelayRecord.model_validate_json(paths.relay.read_bytes())
    return None


def _serve(paths: PathManager, new_hash: str) -> None:
    llm, earlier = read_record(paths).settings.llm, read_relay_record(paths)
    hashes = [*(earlier.token_hashes if earlier else ()), new_hash]
    host = llm.relay_host or socket.gethostname()
    relay = Relay(host, lambda: locate(llm, relay_file=None), hashes, llm.timeout)
    threading.Thread(target=relay.serve_forever, daemon=True).start()
    own = RelayRecord(url=relay.url, process=Process.of(os.getpid()), token_hashes=hashes)
    atomic.write_model(paths.relay, own)
    _wait_while_needed(paths, own)


def _wait_while_needed(paths: PathManager, own: RelayRecord) -> None:
    """`status` may ask Slurm, so it is read seldom, unless the run has just stopped."""
    next_look = time.monotonic() + LOOK_SECONDS
    had_coordinator = False
    while read_relay_record(paths) == own:
        time.sleep(CHECK_SECONDS)
        lease = latest_lease(paths)
        has_coordinator = bool(lease and not lease.is_released)
        if time.monotonic() >= next_look or (had_coordinator and not has_coordinator):
            if not read_status(paths).has_jobs:
                return
            next_look = time.monotonic() + LOOK_SECONDS
        had_coordinator = has_coordinator


if __name__ == "__main__":
    try:
        _serve(PathManager(Path(sys.argv[1])), sys.argv[2])
    except (AriError, OSError) as error:
        sys.exit(str(error))
