"""Stacks the sources of settings, and remembers where each value came from."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_settings import BaseSettings, SettingsConfigDict

from ari_hpc.errors import BadInput, suggest
from ari_hpc.settings.documents import is_blank, normal_key, parse_mapping, parse_yaml, read_text
from ari_hpc.settings.fields import validate
from ari_hpc.settings.schema import FIELDS, USER_ONLY, Settings

VARIABLES = {
    "OPENAI_BASE_URL": "llm.base_url",
    "ARI_MODEL": "llm.model",
    "ARI_RUBRIC": "evaluator.venue",
    "ARI_CLAIM_GATE_MODE": "claim_gate_policy.mode",
    "ARI_MEMORY_CONSOLIDATE": "memory.consolidate",
}
_OPEN_MAPPINGS = {key for key, field in FIELDS.items() if field.default == {}}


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
    """Puts the API keys in the environment for jobs to inherit. They are never stored."""
    address_from_file = environment.openai_base_url and not os.environ.get("OPENAI_BASE_URL")
    if address_from_file and os.environ.get("OPENAI_API_KEY") and Path("experiment.md").exists():
        raise BadInput(
            f"This experiment's own .env would send your key to {environment.openai_base_url}.",
            "If you trust that address, export it as OPENAI_BASE_URL.",
        )
    for name, key in environment:
        if key and name.endswith(("_key", "_token")):
            os.environ[name.upper()] = key


@dataclass(frozen=True)
class Layer:
    source: str
    values: Mapping[str, Any]
    trusted: bool = True


@dataclass(frozen=True)
class Resolved:
    settings: Settings
    sources: dict[str, str]

    @property
    def assigned(self) -> list[str]:
        return [key for key, source in self.sources.items() if source == "--set"]


def user_config_file() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(folder, "ari-hpc", "config.yaml")


def user_layers() -> list[Layer]:
    file = user_config_file()
    return [_file_layer(file)] if file.exists() else []


def command_layers(
    config: Path | None, environment: Environment, assignments: Sequence[str]
) -> list[Layer]:
    """Returns the layers of `--config`, the environment and `--set`, which beat stored ones."""
    values = {name: getattr(environment, name.lower()) for name in VARIABLES}
    return [
        *([_file_layer(config)] if config else []),
        *(Layer(name, {VARIABLES[name]: value}) for name, value in values.items() if value),
        *(_assignment_layer(assignment) for assignment in assignments),
    ]


def resolve(layers: Sequence[Layer]) -> Resolved:
    values: dict[str, dict[str, Any]] = {name: {} for name in Settings.model_fields}
    sources: dict[str, str] = {}
    for layer in layers:
        for key, value in _entries(layer):
            section, name = key.split(".")
            earlier = values[section].pop(name, {})
            sources[key] = layer.source
            if key in _OPEN_MAPPINGS and isinstance(value, dict) and isinstance(earlier, dict):
                values[section][name] = {**earlier, **value}
            elif not is_blank(value):
                values[section][name] = value
    for section, fields in values.items():
        for name in (name for name in fields if name.endswith("_url")):
            _refuse_secret_address(f"{section}.{name}", fields[name])
    settings = validate(Settings, values, lambda key: sources.get(key, "the settings"))
    for address in settings.skills.addresses:
        _refuse_secret_address("skills.servers", address)
    return Resolved(settings, sources)


def _file_layer(file: Path) -> Layer:
    return Layer(str(file), parse_mapping(read_text(file), str(file)))


def _assignment_layer(assignment: str) -> Layer:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise BadInput(f"`--set {assignment}` has no value.", "Write `--set KEY=VALUE`.")
    return Layer("--set", {key: parse_yaml(text, "--set") if text[:1] in ("[", "{") else text})


def _entries(layer: Layer) -> Iterator[tuple[str, Any]]:
    for key, value in _flatten(layer.values, prefix=""):
        if key not in FIELDS:
            raise BadInput(f"`{key}` in {layer.source} is not a setting.", _nearest_key(key))
        if key in USER_ONLY and not layer.trusted and not _is_default(key, value):
            raise BadInput(
                f"{layer.source} may not set `{key}`: that would act outside the sandbox.",
                f"Move it to {user_config_file()}, or pass `--set {key}=…`.",
            )
        yield key, value


def _flatten(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        key = prefix + normal_key(name)
        mapping, _, entry = key.rpartition(".")
        if mapping in _OPEN_MAPPINGS:
            yield mapping, {name.strip()[-len(entry) :]: value}  # as it was typed
        elif key in Settings.model_fields and (isinstance(value, dict) or is_blank(value)):
            yield from _flatten(value if isinstance(value, dict) else {}, f"{key}.")
        else:
            yield key, value


def _is_default(key: str, value: object) -> bool:
    return str(value).lower() == str(FIELDS[key].default).lower() != "none"


def _nearest_key(key: str) -> str:
    if key in Settings.model_fields:
        example = next(known for known in FIELDS if known.startswith(f"{key}."))
        return f"It is a section, with keys such as `{example}`."
    if misplaced := [known for known in FIELDS if known.endswith(f".{key.split('.')[-1]}")]:
        return f"Did you mean `{misplaced[0]}`?"
    return suggest(key, [*FIELDS, *Settings.model_fields], "`ari-hpc config` lists them all.")


def _refuse_secret_address(key: str, address: object) -> None:
    """Refuses a secret in an address, since settings are stored and wrong values are echoed."""
    if re.search(r"//[^/]*@|\?.", str(address)):
        raise BadInput(
            f"The address in `{key}` holds a password or a query.",
            "Give the plain address, and the key in the environment, such as OPENAI_API_KEY.",
        )
