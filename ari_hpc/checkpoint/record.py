"""`run.json`: what a run was asked to do, and with what."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.errors import BadInput
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.schema import RuntimeName, Settings

FORMAT_VERSION = 1

Backend = Literal["local", "slurm"]


class Provision(BaseModel):
    """What the checks before a run found, for its tasks to rely on."""

    runtime: RuntimeName
    image: Path | None = None  # None is the host's own system
    image_digest: str = "host"
    context_tokens: int
    max_task_seconds: float | None = None
    max_array_size: int | None = None


class RunRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    created_at: str
    versions: dict[str, str]
    backend: Backend
    in_head_job: bool
    experiment: Experiment
    data: Path | None  # the experiment's data/, which is never copied
    hidden: list[Path]  # kept out of sight even where a bind holds them
    settings: Settings
    provision: Provision


def read_record(paths: PathManager) -> RunRecord:
    try:
        fields = json.loads(paths.run_record.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise BadInput(f"{paths.root} was written by a newer ari-hpc.", "Upgrade this one.")
        return RunRecord.model_validate(fields)
    except (ValueError, KeyError, TypeError):
        raise BadInput(f"{paths.run_record} is damaged.", "Restore it from a backup.") from None
