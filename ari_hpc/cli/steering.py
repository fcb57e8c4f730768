"""`steer` and `usage`: changing a live run, and seeing what it has spent."""

from dataclasses import asdict
from typing import Annotated

import typer
from typer import Option

from ari_hpc.checkpoint.events import Steering
from ari_hpc.checkpoint.record import read_record
from ari_hpc.cli import options, terminal
from ari_hpc.cli.options import AsJson, Assignments, RunName, RunOrNewest, Workspace
from ari_hpc.coordinator.state import RunState
from ari_hpc.operations.following import Follower
from ari_hpc.operations.usage import usage_of

commands = typer.Typer()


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
    from ari_hpc.operations import steering

    wish = Steering(
        hint=hint,
        expand=expand or [],
        forbid=forbid or [],
        allow=allow or [],
        pause=pause,
        settings=steering.settings_in(assignments or ()),
    )
    *notes, outcome = steering.steer(Follower(options.run_paths(run, workspace)).caught_up(), wish)
    for note in notes:
        terminal.note(note)
    terminal.say(outcome)


@commands.command()
def usage(run: RunOrNewest = None, as_json: AsJson = False, workspace: Workspace = None) -> None:
    """What a run has spent, against its budgets."""
    paths = options.run_paths(run, workspace)
    record = read_record(paths)
    state = RunState.replay(paths, record)
    uses = usage_of(record, state)
    if as_json:
        records = {name: asdict(use) for name, use in uses.items()}
        terminal.say_json({**records, "tokens_by_role": state.tokens.model_dump()})
        return
    rows = [[name, _amount(use.spent), _amount(use.budget)] for name, use in uses.items()]
    terminal.say_table([["", "SPENT", "BUDGET"], *rows])
    roles = [[role, *(f"{n:,}" for _, n in tokens)] for role, tokens in state.tokens.root.items()]
    terminal.say()
    terminal.say_table([["", "CALLS", "PROMPT", "CACHED", "COMPLETION"], *roles])


def _amount(number: float | None) -> str:
    return "-" if number is None else f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
