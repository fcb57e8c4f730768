"""The admin's policy: its format, and where it is found."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ari_hpc.errors import BadInput, suggest
from ari_hpc.settings.documents import is_blank, normal_key, parse_mapping, read_text
from ari_hpc.settings.fields import OneOrMore, Section, Word, validate
from ari_hpc.settings.layers import Layer, resolve
from ari_hpc.settings.schema import RuntimeName, SlurmWord
from ari_hpc.settings.units import Duration, JobTime, Size

SITE_POLICY = Path("/etc/ari-hpc/cluster.yaml")


def _address_pattern(text: str) -> str:
    """With `//` before its host, also where no scheme is given."""
    return urlsplit(text if "//" in text else f"//{text}").geturl()


class PartitionPolicy(Section):
    max_tasks_per_user: PositiveInt | None = None
    max_cpus: PositiveInt | None = None
    max_gpus: NonNegativeInt | None = None
    max_mem: Size | None = None
    max_nodes: PositiveInt | None = None
    max_time: JobTime | None = None
    core_hours_per_run: PositiveFloat | None = None
    gpu_hours_per_run: NonNegativeFloat | None = None
    groups: OneOrMore[SlurmWord] | None = None


class SandboxPolicy(Section):
    runtimes: OneOrMore[Word[RuntimeName]] | None = None
    images: OneOrMore[str] | None = None
    binds: OneOrMore[str] | None = None
    network: bool = True


class LoginPolicy(Section):
    local_backend: bool = True
    head: bool = True
    relay: bool = True


class Policy(Section):
    """What is left out is not limited."""

    source: Path
    defaults: dict[str, Any] = {}
    min_poll_interval: Duration = 0
    partitions: dict[SlurmWord, PartitionPolicy] | None = None
    sandbox: SandboxPolicy = SandboxPolicy()
    endpoints: OneOrMore[Annotated[str, AfterValidator(_address_pattern)]] | None = None
    login_nodes: LoginPolicy = LoginPolicy()

    @property
    def setter(self) -> str:
        return f"the policy {self.source}"

    @property
    def layer(self) -> Layer:
        return Layer(self.setter, self.defaults)


def read_policy(file: Path) -> Policy:
    fields = _known_keys(parse_mapping(read_text(file), str(file)), Policy, file)
    if not fields:
        raise BadInput(f"The policy {file} is empty.", "Restore it, or remove it to set no limits.")
    for name, section in (("sandbox", SandboxPolicy), ("login_nodes", LoginPolicy)):
        if name in fields:
            fields[name] = _known_keys(fields[name], section, file)
    if isinstance(fields.get("partitions"), dict):
        sections = fields["partitions"].items()
        fields["partitions"] = {
            n: _known_keys(keys or {}, PartitionPolicy, file) for n, keys in sections
        }
    policy = validate(Policy, {**fields, "source": file.absolute()}, lambda _: str(file), depth=3)
    resolve([policy.layer])
    return policy


def _known_keys(given: Any, section: type[Section], file: Path) -> Any:
    """A limit that is mistyped or left empty must not pass for no limit."""
    if not isinstance(given, dict):
        return given
    known = [name for name in section.model_fields if name != "source"]
    for key, value in given.items():
        if normal_key(key) not in known:
            advice = suggest(normal_key(key), known, f"Here the keys are {', '.join(known)}.")
            raise BadInput(f"`{key}` in {file} is not a key of a policy.", advice)
        if is_blank(value):
            raise BadInput(f"`{key}` in {file} has no value.", "Give one, or take the line out.")
    return {normal_key(key): value for key, value in given.items()}


def policies_in_force(earlier: Sequence[Policy] = ()) -> list[Policy]:
    """All of them limit. One that a run was submitted under stays, as its file now reads."""
    named = [*filter(None, [os.environ.get("ARI_CLUSTER_POLICY")])]
    files = [*filter(Path.exists, [SITE_POLICY]), *(Path(name).absolute() for name in named)]
    files += [policy.source for policy in earlier if policy.source.exists()]
    kept = {policy.source: policy for policy in earlier}
    return list((kept | {file: read_policy(file) for file in files}).values())
