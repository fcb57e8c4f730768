"""Checks what a user asks of a live run, and sends it to the coordinator."""

import time
from collections.abc import Sequence

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.reader import RunReader
from ari_hpc.coordinator import steering
from ari_hpc.domain.events import Steering
from ari_hpc.errors import BadInput
from ari_hpc.views.status import status_of

MAX_HINT_CHARACTERS = 4000
PICKUP_SECONDS = 10


def settings_in(assignments: Sequence[str]) -> dict[str, str]:
    if odd := next((each for each in assignments if "=" not in each), None):
        raise BadInput(f"`{odd}` gives no value.", "Write KEY=VALUE.")
    return {key.strip(): value for key, _, value in (a.partition("=") for a in assignments)}


def steer(paths: PathManager, request: Steering) -> list[str]:
    """It may name nodes as users do. Returns what to tell the user, with the outcome last."""
    run = RunReader(paths)
    status, run_id = status_of(run), paths.run_id
    if request == Steering():
        raise BadInput("There is nothing to steer by.", "Give a hint, a node or a setting.")
    if len(request.hint or "") > MAX_HINT_CHARACTERS:
        fix = f"Keep it under {MAX_HINT_CHARACTERS:,} characters."
        raise BadInput("A hint goes into every prompt.", fix)
    ids = {
        "expand": [_parent(run, name) for name in request.expand],
        "forbid": [run.node(name).id for name in request.forbid],
        "allow": [run.node(name).id for name in request.allow],
    }
    if status.state == "finished":
        raise BadInput(f"{run_id} has finished.", "`ari-hpc resume --set` gives it more budget.")
    if status.has_coordinator and run.state.stage and not run.state.is_searching:
        fix = "When it has finished, `ari-hpc resume --set` gives it more budget."
        raise BadInput(f"The search of {run_id} is over, and its paper under way.", fix)
    record, notes = steering.steered_record(run.record, request)
    notes = notes if request.settings else []
    if record.settings.bfts.max_total_nodes < len(run.tree.nodes):
        fix = "Give a budget of that or more."
        raise BadInput(f"The run already has {len(run.tree.nodes)} nodes.", fix)
    is_taken = send(run.paths, request.model_copy(update=ids), wait=status.has_coordinator)
    return [*notes, "Done." if is_taken else "Noted, for when the run's coordinator next looks."]


def _parent(run: RunReader, name: str) -> str:
    node, deepest = run.finished_node(name), run.tree.rules.max_depth
    if (node.result and node.result.sterile) or (deepest and node.depth >= deepest):
        raise BadInput(f"{node.id} is sterile, or at `bfts.max_depth`.", "Expand its parent.")
    return node.id


def send(paths: PathManager, steering: Steering, *, wait: bool) -> bool:
    """Returns True once the coordinator has taken it. Otherwise it stays for the next one."""
    paths.make_folders()
    file = paths.steering / f"{time.time_ns()}.json"
    atomic.write_model(file, steering)
    deadline = time.monotonic() + PICKUP_SECONDS
    while wait and file.name in atomic.names_in(paths.steering) and time.monotonic() < deadline:
        time.sleep(0.1)
    return file.name not in atomic.names_in(paths.steering)
