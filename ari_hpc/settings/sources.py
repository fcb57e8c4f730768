"""Gathers a run's settings from all the places where they can be given."""

from collections.abc import Sequence
from pathlib import Path

from ari_hpc.settings.experiment_folder import ExperimentFolder
from ari_hpc.settings.fields import absolute
from ari_hpc.settings.layers import (
    Layer,
    Resolved,
    command_layers,
    export_keys,
    read_environment,
    resolve,
    user_layers,
)
from ari_hpc.settings.policy import policies_in_force


def workspace_path(given: Path | str | None) -> Path:
    return absolute(given or read_environment().ari_workspace or ".").resolve()


def given_layers(config: Path | None = None, assignments: Sequence[str] | None = ()) -> list[Layer]:
    environment = read_environment()
    export_keys(environment)
    return command_layers(config, environment, assignments or ())


def resolve_settings(folder: ExperimentFolder | None, given: Sequence[Layer]) -> Resolved:
    front_matter = [folder.settings] if folder else []
    defaults = [policy.layer for policy in policies_in_force()]
    return resolve([*defaults, *user_layers(), *front_matter, *given])
