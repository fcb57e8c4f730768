"""`run.json`: what a run was asked to do, and with what."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.domain.report import Text
from ari_hpc.errors import BadInput
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.layers import VARIABLES, Layer, Resolved, resolve
from ari_hpc.settings.policy import Policy
from ari_hpc.settings.schema import AnyRuntime, Settings
from ari_hpc.settings.venue import Venue, read_venue
from ari_scheduler import Backend

FORMAT_VERSION = 2

Head = Literal["here", "job", "login"]  # in the user's terminal, as a Slurm job, or detached


class ClusterLimits(BaseModel):
    """What the policy and Slurm allow this run."""

    partition: str | None = None
    task_cpus: int = 1  # as Slurm will count them
    max_task_seconds: float | None = None
    head_seconds: float | None = None
    max_array_size: int | None = None
    max_tasks: int | None = None  # at once, by the tightest limit
    max_tasks_set_by: str = ""
    user_quota: int | None = None  # tasks at once over all of the user's runs
    min_poll_seconds: float = 0

    def poll_seconds(self, settings: Settings) -> float:
        return max(settings.slurm.poll, self.min_poll_seconds)


class LoadedModules(BaseModel):
    """What `module load` gave."""

    variables: dict[str, str] = {}
    path: list[str] = []
    folders: list[Path] = []


class ResolvedEnvironment(BaseModel):
    """What the checks before a run found, for its tasks to rely on."""

    runtime: AnyRuntime
    image: Path | None = None  # None is the host's own system
    image_digest: str = "host"
    modules: LoadedModules = LoadedModules()
    context_tokens: int
    fit: ClusterLimits = ClusterLimits()  # read it as `RunRecord.limits`


class RunRequest(BaseModel):
    """What the user asks for. The checks before a start turn it into a RunRecord."""

    format_version: int = FORMAT_VERSION
    created_at: str
    versions: dict[str, str]
    backend: Backend
    head: Head
    policies: list[Policy]
    experiment: Experiment
    venue: Venue = Field(default_factory=read_venue)
    data: Path | None  # the experiment's data/, which is never copied
    data_links: dict[str, Path] = {}  # where its links lead, by that place in the sandbox
    hidden: list[Path]  # kept out of sight even where a bind holds them
    left_out: list[Text] = []  # secrets and earlier runs, as the user knows them
    workspace: Path
    settings: Settings
    pinned: list[str]  # the keys given by --set, which a later environment does not override
    asked: dict[str, float | None] = {}  # the settings that a quota can narrow, before it did

    def settings_with(self, given: Sequence[Layer]) -> Resolved:
        stored = [self.settings.model_dump(mode="json"), self.asked]
        heeded = (layer for layer in given if VARIABLES.get(layer.source) not in self.pinned)
        return resolve([*(Layer("the run", values) for values in stored), *heeded])


class RunRecord(RunRequest):
    provision: ResolvedEnvironment

    @property
    def limits(self) -> ClusterLimits:
        return self.provision.fit

    @property
    def context_tokens(self) -> int:
        return self.provision.context_tokens

    @property
    def poll_seconds(self) -> float:
        """The time between two queries of Slurm."""
        return self.limits.poll_seconds(self.settings)


def read_record(paths: PathManager) -> RunRecord:
    try:
        fields = json.loads(paths.run_record.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise BadInput(f"{paths.root} was written by a newer ari-hpc.", "Upgrade this one.")
        return RunRecord.model_validate(_moved(fields, paths.root.parent.parent))
    except (ValueError, KeyError, TypeError):
        raise BadInput(f"{paths.run_record} is damaged.", "Restore it from a backup.") from None


def _moved(fields: dict[str, Any], workspace: Path) -> dict[str, Any]:
    """A path that is gone is looked for where it would be, had it moved with the checkpoint."""
    earlier = fields["workspace"]
    if earlier == str(workspace):
        return fields

    def moved(path: str) -> str:
        return os.path.normpath(workspace / os.path.relpath(path, earlier))

    settings = fields["settings"]
    for holder, key in (
        (fields, "data"),
        (fields["provision"], "image"),
        *((settings["sandbox"], key) for key in ("data", "environment", "image")),
        *((settings["paper"], key) for key in ("bibliography", "license")),
        *((fields["data_links"], place) for place in fields.get("data_links", ())),
    ):
        path = holder[key] or ""
        if path.startswith("/") and not Path(path).exists() and Path(moved(path)).exists():
            holder[key] = moved(path)
    also_hidden = (moved(path) for path in fields["hidden"] if Path(moved(path)).exists())
    fields["hidden"] = [*dict.fromkeys([*fields["hidden"], *also_hidden])]
    return fields
