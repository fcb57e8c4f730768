"""Asks Slurm's accounting database, which a cluster need not have."""

from collections.abc import Sequence

from ari_scheduler import commands, output

_TASK_COLUMNS = ("JobID", "State", "User", "Partition", "ElapsedRaw", "AllocTRES", "JobName")


def tasks(*selection: str) -> dict[str, dict[str, str]]:
    columns = f"--format={','.join(_TASK_COLUMNS)}"
    listing = commands.run("sacct", "--noheader", "--parsable2", columns, *selection)
    return output.rows_by_task(output.parse_table(listing, _TASK_COLUMNS))


def show(entity: str, columns: Sequence[str], *conditions: str) -> list[dict[str, str]]:
    """Returns rows of `sacctmgr show` keyed by `columns`, since its headings vary by version."""
    words = [
        "--noheader",
        "--parsable2",
        "show",
        entity,
        *conditions,
        f"format={','.join(columns)}",
    ]
    return output.parse_table(commands.run("sacctmgr", *words), columns)
