"""`memory search` and `memory audit`."""

import asyncio
from textwrap import indent
from typing import Annotated

import typer
from typer import Argument, Option

from ari_hpc.cli import terminal
from ari_hpc.cli.options import AsJson, RunOrNewest, Workspace
from ari_hpc.settings.layers import export_keys, read_environment

commands = typer.Typer()
memory = typer.Typer(help="What a run's nodes remember.", no_args_is_help=True)
commands.add_typer(memory, name="memory")


@memory.command()
def search(
    words: Annotated[
        list[str], Argument(metavar="[RUN] QUERY", help="Quote a query of several words.")
    ],
    node: Annotated[
        str | None, Option(metavar="NODE", help="Only its own and its ancestors' records.")
    ] = None,
    traces: Annotated[bool, Option("--traces", help="The steps of the loops instead.")] = False,
    limit: Annotated[int, Option(metavar="N")] = 10,
    as_json: AsJson = False,
    workspace: Workspace = None,
) -> None:
    """Find results, failures and lessons."""
    from ari_hpc.runs.run import open_run

    export_keys(read_environment())
    run, *query = words if len(words) > 1 else [None, *words]
    searching = open_run(run, workspace).search_memory(
        " ".join(map(str, query)), limit, node, traces=traces
    )
    found = asyncio.run(searching)
    if found.note:
        terminal.note(found.note)
    if as_json:
        terminal.say_json([record.model_dump(mode="json") for record in found.records])
        return
    for record in found.records:
        terminal.say(f"{record.node_id}  {record.kind}, by the {record.source}")
        terminal.say(indent(record.text, "    "))
    if not found.records:
        terminal.note("Nothing was found.")


@memory.command()
def audit(run: RunOrNewest = None, as_json: AsJson = False, workspace: Workspace = None) -> None:
    """Check every record against the files that back it."""
    from ari_hpc.runs.run import open_run

    found = open_run(run, workspace).audit_memory()
    if as_json:
        terminal.say_json(found.model_dump(mode="json"))
    else:
        terminal.say_table(
            [[each.node_id, each.path, each.problem] for each in found.discrepancies]
        )
        verdict = f"{len(found.discrepancies)} differ" if found.discrepancies else "all match"
        terminal.say(f"{found.records} records, backed by {found.files} files: {verdict}.")
    raise typer.Exit(bool(found.discrepancies))
