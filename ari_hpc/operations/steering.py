"""Checks a user's wish for a live run, and sends it."""

from collections.abc import Sequence

from ari_hpc.checkpoint.events import Steering
from ari_hpc.coordinator import steering
from ari_hpc.errors import BadInput
from ari_hpc.operations.following import Follower
from ari_hpc.operations.nodes import finished, node_in
from ari_hpc.operations.status import status_of
from ari_hpc.search.tree import Tree

MAX_HINT_CHARACTERS = 4000


def settings_in(assignments: Sequence[str]) -> dict[str, str]:
    if odd := next((each for each in assignments if "=" not in each), None):
        raise BadInput(f"`{odd}` gives no value.", "Write KEY=VALUE.")
    return {key.strip(): value for key, _, value in (a.partition("=") for a in assignments)}


def steer(run: Follower, wish: Steering) -> list[str]:
    """The wish may name nodes as users do. Returns what to tell the user, the outcome last."""
    tree, run_id, status = run.state.tree, run.paths.run_id, status_of(run)
    if wish == Steering():
        raise BadInput("There is nothing to steer by.", "Give a hint, a node or a setting.")
    if len(wish.hint or "") > MAX_HINT_CHARACTERS:
        fix = f"Keep it under {MAX_HINT_CHARACTERS:,} characters."
        raise BadInput("A hint goes into every prompt.", fix)
    ids = {
        "expand": [_parent(tree, name, run_id) for name in wish.expand],
        "forbid": [node_in(tree, name, run_id).id for name in wish.forbid],
        "allow": [node_in(tree, name, run_id).id for name in wish.allow],
    }
    if status.state == "finished":
        raise BadInput(f"{run_id} has finished.", "`ari-hpc resume --set` gives it more budget.")
    if status.has_coordinator and run.state.stage and not run.state.is_searching:
        fix = "When it has finished, `ari-hpc resume --set` gives it more budget."
        raise BadInput(f"The search of {run_id} is over, and its paper under way.", fix)
    record, notes = steering.steered_record(run.record, wish)
    notes = notes if wish.settings else []
    if record.settings.bfts.max_total_nodes < len(tree.nodes):
        fix = "Give a budget of that or more."
        raise BadInput(f"The run already has {len(tree.nodes)} nodes.", fix)
    is_taken = steering.send(run.paths, wish.model_copy(update=ids), wait=status.has_coordinator)
    return [*notes, "Done." if is_taken else "Noted, for when the run's coordinator next looks."]


def _parent(tree: Tree, name: str, run_id: str) -> str:
    node, deepest = finished(node_in(tree, name, run_id), run_id), tree.rules.max_depth
    if (node.result and node.result.sterile) or (deepest and node.depth >= deepest):
        raise BadInput(f"{node.id} is sterile, or at `bfts.max_depth`.", "Expand its parent.")
    return node.id
