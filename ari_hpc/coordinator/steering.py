"""Carries the user's wishes to a run, through files in its checkpoint."""

import time
from contextlib import suppress

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.events import SearchClosed, Steered, Steering
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.coordinator import quota
from ari_hpc.coordinator.run import Run
from ari_hpc.errors import BadInput
from ari_hpc.settings.layers import Layer
from ari_hpc.settings.schema import FIELDS

STEERABLE = (
    "bfts.max_total_nodes",
    "bfts.max_parallel_nodes",
    *(key for key in FIELDS if key.startswith("budget.")),
)
PICKUP_SECONDS = 10


def steered_record(record: RunRecord, steering: Steering) -> tuple[RunRecord, list[str]]:
    """Under the same quota as the run's first settings."""
    resolved = record.settings_with([Layer("--set", steering.settings)])
    for key in resolved.assigned:
        if key not in STEERABLE:
            raise BadInput(
                f"`{key}` cannot change while a run is live.",
                f"`steer` takes {', '.join(STEERABLE)}. For others, cancel and `resume --set`.",
            )
    return quota.within_quota(record, resolved.settings)


def send(paths: PathManager, steering: Steering, *, wait: bool) -> bool:
    """True once the coordinator has taken it. Otherwise it stays for the next one."""
    paths.make_folders()
    file = paths.steering / f"{time.time_ns()}.json"
    atomic.write_model(file, steering)
    deadline = time.monotonic() + PICKUP_SECONDS * wait
    while file.name in atomic.names_in(paths.steering) and time.monotonic() < deadline:
        time.sleep(0.1)
    return file.name not in atomic.names_in(paths.steering)


def obey(run: Run) -> bool:
    """True if there was anything to obey."""
    names = sorted(atomic.names_in(run.paths.steering))
    for name in names:
        file = run.paths.steering / name
        # The command has checked it, so only a request written by hand can be wrong.
        with suppress(BadInput, ValueError):
            if name not in run.state.steered:
                _apply(run, name, Steering.model_validate_json(file.read_bytes()))
        file.unlink()
    return bool(names)


def _apply(run: Run, name: str, steering: Steering) -> None:
    if steering.settings:
        run.record, _ = steered_record(run.record, steering)
        atomic.write_model(run.paths.run_record, run.record)
        run.tree.rules = run.settings.bfts
    wants_more = steering.settings or steering.expand or steering.allow
    reopened = [SearchClosed(reason=None)] if run.tree.closed and wants_more else []
    run.log(*reopened, Steered(request=name, steering=steering))
