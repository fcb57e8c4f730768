"""Takes in what the user asks of a live run, which comes as files in its checkpoint."""

from contextlib import suppress

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.cluster import quota
from ari_hpc.coordinator.run import LiveRun
from ari_hpc.domain.events import SearchClosed, Steered, Steering
from ari_hpc.errors import BadInput
from ari_hpc.settings.layers import Layer
from ari_hpc.settings.schema import FIELDS

STEERABLE = (
    "bfts.max_total_nodes",
    "bfts.max_parallel_nodes",
    *(key for key in FIELDS if key.startswith("budget.")),
)


def steered_record(record: RunRecord, steering: Steering) -> tuple[RunRecord, list[str]]:
    """Returns the record with the new settings, under the same quota as the first ones."""
    resolved = record.settings_with([Layer("--set", steering.settings)])
    for key in resolved.assigned:
        if key not in STEERABLE:
            raise BadInput(
                f"`{key}` cannot change while a run is live.",
                f"`steer` takes {', '.join(STEERABLE)}. For others, cancel and `resume --set`.",
            )
    return quota.within_quota(record, resolved.settings)


def apply_requests(run: LiveRun) -> bool:
    """Returns True if there were any."""
    names = sorted(atomic.names_in(run.paths.steering))
    for name in names:
        file = run.paths.steering / name
        # The command has checked it, so only a request written by hand can be wrong.
        with suppress(BadInput, ValueError):
            if name not in run.state.steered:
                _apply(run, name, Steering.model_validate_json(file.read_bytes()))
        file.unlink()
    return bool(names)


def _apply(run: LiveRun, name: str, steering: Steering) -> None:
    if steering.settings:
        run.record, _ = steered_record(run.record, steering)
        atomic.write_model(run.paths.run_record, run.record)
        run.tree.rules = run.settings.bfts
    wants_more = steering.settings or steering.expand or steering.allow
    reopened = [SearchClosed(reason=None)] if run.tree.closed and wants_more else []
    run.commit(*reopened, Steered(request=name, steering=steering))
