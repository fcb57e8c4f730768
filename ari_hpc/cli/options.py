"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ari_hpc.checkpoint.paths import PathManager, all_runs, find_run
from ari_hpc.settings.sources import workspace_path


def _run_ids() -> list[str]:
    return [paths.run_id for paths in all_runs(workspace_path(None))]


_RUN = Argument(
    metavar="RUN",
    help="A run's id, a unique part of one, or a checkpoint's path.",
    autocompletion=_run_ids,
)

ExperimentPath = Annotated[
    Path, Argument(metavar="EXPERIMENT", help="A folder, or its experiment.md.")
]
RunName = Annotated[str, _RUN]
RunOrNewest = Annotated[str | None, _RUN]
NodeName = Annotated[str, Argument(metavar="NODE", help="Its id or number, `best` or `root`.")]
Workspace = Annotated[
    Path | None,
    Option(metavar="DIR", help="Holds checkpoints/. Default: $ARI_WORKSPACE, else this folder."),
]
Config = Annotated[Path | None, Option(metavar="FILE", help="A YAML file of settings.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting; repeatable.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def run_paths(run: str | None, workspace: Path | None) -> PathManager:
    return find_run(workspace_path(workspace), run)


def with_setting(assignments: list[str] | None, key: str, value: str | None) -> list[str]:
    """Adds an option such as --until, which stands for one --set."""
    assignments = assignments or []
    return [*assignments, f"{key}={value}"] if value else assignments
