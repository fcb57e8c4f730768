"""`steer` and `usage`: changing a live run, and seeing what it has spent."""

import time
from typing import Annotated

import typer
from typer import Option

from ari_hpc.checkpoint.events import Steering
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import read_record
from ari_hpc.cli import options, terminal
from ari_hpc.cli.options import AsJson, Assignments, RunName, RunOrNewest, Workspace
from ari_hpc.coordinator.state import RunState
from ari_hpc.errors import BadInput
from ari_hpc.operations.nodes import find_finished, find_node
from ari_hpc.operations.status import read_status

commands = typer.Typer()

MAX_HINT_CHARACTERS = 4000


@commands.command()
def steer(
    run: RunName,
    hint: Annotated[
        str | None, Option(metavar="TEXT", help="For the planner and all later nodes.")
    ] = None,
    expand: Annotated[
        list[str] | None, Option(metavar="NODE", help="Give it the next child.")
    ] = None,
    forbid: Annotated[list[str] | None, Option(metavar="NODE", help="Give it no more.")] = None,
    allow: Annotated[list[str] | None, Option(metavar="NODE", help="Undo --forbid.")] = None,
    pause: Annotated[
        bool | None, Option("--pause/--continue", help="Start no nodes, or go on.")
    ] = None,
    assignments: Assignments = None,
    workspace: Workspace = None,
) -> None:
    """Change the course of a live run. --set takes the node budget, the width and `budget` keys."""
    from ari_hpc.coordinator import steering

    paths = options.run_paths(run, workspace)
    wish = Steering(
        hint=hint,
        expand=_parents(paths, expand),
        forbid=[find_node(paths, name).id for name in forbid or ()],
        allow=[find_node(paths, name).id for name in allow or ()],
        pause=pause,
        settings={
            key.strip(): value for key, _, value in (a.partition("=") for a in assignments or ())
        },
    )
    if wish == Steering() or not all("=" in assignment for assignment in assignments or ()):
        raise BadInput("There is nothing to steer by.", "See `ari-hpc steer --help`.")
    if len(hint or "") > MAX_HINT_CHARACTERS:
        raise BadInput(
            "A hint goes into every prompt.", f"Keep it under {MAX_HINT_CHARACTERS:,} characters."
        )
    status = read_status(paths)
    if status.state == "finished":
        raise BadInput(
            f"{paths.run_id} has finished.", "`ari-hpc resume --set` gives it more budget."
        )
    record, notes = steering.steered_record(read_record(paths), wish)
    if record.settings.bfts.max_total_nodes < (started := sum(status.nodes.values())):
        raise BadInput(f"The run already has {started} nodes.", "Give a budget of that or more.")
    for note in notes:
        terminal.note(note)
    is_taken = steering.send(paths, wish, wait=status.has_coordinator)
    terminal.say("Done." if is_taken else "Noted, for when the run's coordinator next looks.")


def _parents(paths: PathManager, names: list[str] | None) -> list[str]:
    found = [find_finished(paths, name) for name in names or ()]
    deepest = read_record(paths).settings.bfts.max_depth
    for node in found:
        if (node.result and node.result.sterile) or (deepest and node.depth >= deepest):
            raise BadInput(f"{node.id} is sterile, or at `bfts.max_depth`.", "Expand its parent.")
    return [node.id for node in found]


@commands.command()
def usage(run: RunOrNewest = None, as_json: AsJson = False, workspace: Workspace = None) -> None:
    """What a run has spent, against its budgets."""
    paths = options.run_paths(run, workspace)
    record = read_record(paths)
    state, budget, now = RunState.replay(paths, record), record.settings.budget, time.time()
    live = state.tasks.live.values()
    gpu_seconds = state.tasks.gpu_seconds + sum(t.seconds_by(now) * t.request.gpus for t in live)
    spent = {
        "nodes": (state.tree.finished_count, record.settings.bfts.max_total_nodes),
        "tokens": (state.tokens.total, budget.tokens),
        "core_hours": (
            (state.core_seconds + state.tasks.core_seconds_by(now)) / 3600,
            budget.core_hours,
        ),
        "gpu_hours": (gpu_seconds / 3600, budget.gpu_hours),
        "wall_seconds": (state.wall_seconds, budget.wall),
        "disk_bytes": (state.stored_bytes, budget.disk),
    }
    if as_json:
        records = {name: {"spent": used, "budget": most} for name, (used, most) in spent.items()}
        terminal.say_json({**records, "tokens_by_role": state.tokens.model_dump()})
        return
    rows = [[name, _amount(used), _amount(most)] for name, (used, most) in spent.items()]
    terminal.say_table([["", "SPENT", "BUDGET"], *rows])
    roles = [[role, *(f"{n:,}" for _, n in tokens)] for role, tokens in state.tokens.root.items()]
    terminal.say()
    terminal.say_table([["", "CALLS", "PROMPT", "CACHED", "COMPLETION"], *roles])


def _amount(number: float | None) -> str:
    return "-" if number is None else f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
