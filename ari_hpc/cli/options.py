"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ari_hpc.checkpoint.find import find_run
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.settings.environment import export_key, read_environment
from ari_hpc.settings.experiment_folder import ExperimentFolder
from ari_hpc.settings.layers import Layer, Resolved, command_layers, resolve, user_layers
from ari_hpc.settings.policy import policies_in_force

_RUN = Argument(metavar="RUN", help="A run's id, a unique part of one, or a checkpoint's path.")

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


def workspace_path(given: Path | None) -> Path:
    return Path(given or read_environment().ari_workspace or ".").expanduser().resolve()


def run_paths(run: str | None, workspace: Path | None) -> PathManager:
    return find_run(workspace_path(workspace), run)


def given_layers(config: Path | None, assignments: list[str] | None) -> list[Layer]:
    environment = read_environment()
    export_key(environment)
    return command_layers(config, environment, assignments or [])


def resolve_settings(
    folder: ExperimentFolder | None, config: Path | None, assignments: list[str] | None
) -> Resolved:
    front_matter = [folder.settings] if folder else []
    defaults = [policy.layer for policy in policies_in_force()]
    return resolve([*defaults, *user_layers(), *front_matter, *given_layers(config, assignments)])
