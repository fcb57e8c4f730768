"""Where the model is: at the user's address, behind the run's relay, or in a Slurm job."""

import os
from pathlib import Path

from pydantic import BaseModel

from ari_hpc.llm.faults import Outage
from ari_hpc.resources import user_cache
from ari_hpc.settings.policy import OPENAI
from ari_hpc.settings.schema import LlmSettings
from ari_scheduler.processes import Process

PURPOSE_HEADER = "X-Ari-Purpose"


class Endpoint(BaseModel):
    url: str
    key: str


class RelayRecord(BaseModel):
    url: str
    process: Process
    token_hashes: list[str]  # of every token that a job of this run may still hold


def served_file(name: str) -> Path:
    """It holds the server's key, so its folder is for the user alone."""
    folder = user_cache() / "servers"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder / f"{name}.json"


def locate(settings: LlmSettings, relay_file: Path | None) -> Endpoint:
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    try:
        if relay_file:
            return Endpoint(
                url=RelayRecord.model_validate_json(relay_file.read_bytes()).url, key=key
            )
        if settings.server:
            return Endpoint.model_validate_json(served_file(settings.server).read_bytes())
    except OSError:
        if relay_file:
            raise Outage(
                "The run has no relay.", fix="Start it with `ari-hpc model relay`."
            ) from None
        fix = "Start it with `ari-hpc model serve`, and wait until its job runs."
        raise Outage(f"The model server `{settings.server}` is not up.", fix=fix) from None
    return Endpoint(url=settings.base_url or OPENAI, key=key)
