"""The variables that the product reads, from the environment and from `.env`."""

import os
from pathlib import Path

from pydantic_settings import BaseSettings, SettingsConfigDict

from ari_hpc.errors import BadInput


class Environment(BaseSettings):
    model_config = SettingsConfigDict(
        env_file=".env", env_file_encoding="utf-8-sig", env_ignore_empty=True, extra="ignore"
    )

    openai_base_url: str | None = None
    openai_api_key: str | None = None
    ari_model: str | None = None
    ari_workspace: str | None = None
    ari_rubric: str | None = None
    ari_claim_gate_mode: str | None = None
    ari_memory_consolidate: str | None = None
    letta_api_key: str | None = None
    s2_api_key: str | None = None
    zenodo_token: str | None = None


def read_environment() -> Environment:
    try:
        return Environment()
    except UnicodeDecodeError:
        raise BadInput(".env is not UTF-8 text.", "Save it as UTF-8.") from None


def export_keys(environment: Environment) -> None:
    """Jobs inherit the keys; they are never written to a file."""
    address_from_file = environment.openai_base_url and not os.environ.get("OPENAI_BASE_URL")
    if address_from_file and os.environ.get("OPENAI_API_KEY") and Path("experiment.md").exists():
        raise BadInput(
            f"This experiment's own .env would send your key to {environment.openai_base_url}.",
            "If you trust that address, export it as OPENAI_BASE_URL.",
        )
    for name, key in environment:
        if key and name.endswith(("_key", "_token")):
            os.environ[name.upper()] = key
