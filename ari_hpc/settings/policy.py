"""The admin's policy: its format, where it is found, and what it forbids outright.

Its limits on amounts are applied in `cluster/quota.py`.
"""

import grp
import os
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from posixpath import normpath
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from pydantic import (
    AfterValidator,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from ari_hpc.errors import BadInput, suggest
from ari_hpc.settings.documents import is_blank, normal_key, parse_mapping, read_text
from ari_hpc.settings.fields import Duration, JobTime, OneOrMore, Section, Size, Word, validate
from ari_hpc.settings.layers import Layer, resolve
from ari_hpc.settings.schema import RuntimeName, Settings, SlurmWord

SITE_POLICY = Path("/etc/ari-hpc/cluster.yaml")
OPENAI = "https://api.openai.com/v1"

# None of these changes what a job is given or charged.
_HARMLESS_OPTIONS = "comment exclude mail-type mail-user nice nodelist prefer reservation tmp wckey"


def _address_pattern(text: str) -> str:
    """Puts `//` before the host, also where no scheme is given."""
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
    """An admin's limits. What the file leaves out is not limited."""

    source: Path
    defaults: dict[str, Any] = {}
    min_poll_interval: Duration = 0
    partitions: dict[SlurmWord, PartitionPolicy] | None = None
    sandbox: SandboxPolicy = SandboxPolicy()
    endpoints: OneOrMore[Annotated[str, AfterValidator(_address_pattern)]] | None = None
    login_nodes: LoginPolicy = LoginPolicy()

    @property
    def set_by(self) -> str:
        return f"the policy {self.source}"

    @property
    def layer(self) -> Layer:
        return Layer(self.set_by, self.defaults)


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
    """Refuses unknown and empty keys, so that a mistyped limit cannot pass for no limit."""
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
    """Returns all policies that apply. One from `earlier` stays, read again if it exists."""
    named = [*filter(None, [os.environ.get("ARI_CLUSTER_POLICY")])]
    files = [*filter(Path.exists, [SITE_POLICY]), *(Path(name).absolute() for name in named)]
    files += [policy.source for policy in earlier if policy.source.exists()]
    kept = {policy.source: policy for policy in earlier}
    return list((kept | {file: read_policy(file) for file in files}).values())


def forbidden(what: str, key: str, policy: Policy, fix: str) -> BadInput:
    return BadInput(f"{what} is not allowed by `{key}` in {policy.set_by}.", fix)


def _choose_from(allowed: Sequence[str]) -> str:
    return f"It allows {', '.join(allowed)}." if allowed else "It allows none."


def check_sandbox(policy: Policy, settings: Settings) -> None:
    rules, sandbox = policy.sandbox, settings.sandbox
    if rules.runtimes is not None and sandbox.runtime not in rules.runtimes:
        fix = _choose_from(rules.runtimes)
        raise forbidden(f"The runtime {sandbox.runtime}", "sandbox.runtimes", policy, fix)
    if rules.images is not None and not _matches(sandbox.image, rules.images):
        fix = _choose_from(rules.images)
        raise forbidden(f"The image {sandbox.image}", "sandbox.images", policy, fix)
    if not rules.network and (sandbox.network or sandbox.runtime == "none"):
        raise forbidden("A network for nodes", "sandbox.network", policy, "Do without it.")
    if rules.binds is not None:
        _check_shown(policy, rules.binds, settings)


def _check_shown(policy: Policy, allowed: Sequence[str], settings: Settings) -> None:
    sandbox, environment = settings.sandbox, settings.sandbox.environment
    if settings.files.allow_outside:  # data/ could then be a link to anywhere
        fix = "Use `sandbox.data` or `sandbox.binds`."
        raise forbidden("`files.allow_outside`", "sandbox.binds", policy, fix)
    if environment and any((environment / n).exists() for n in ("pyvenv.cfg", "conda-meta")):
        environment = None
    binds = (bind.partition(":")[0] for bind in sandbox.binds)
    for path in map(str, filter(None, [*binds, sandbox.data, environment])):
        if not _matches(path, allowed):
            raise forbidden(f"Showing {path}", "sandbox.binds", policy, _choose_from(allowed))


def check_web(policy: Policy, settings: Settings) -> None:
    """Refuses `web.enabled` where nodes get no network, since it reaches any public address."""
    if settings.web.enabled and not policy.sandbox.network:
        raise forbidden("`web.enabled`", "sandbox.network", policy, "Do without it.")


def _matches(name: str, patterns: Sequence[str]) -> bool:
    """Matches after resolving links, both in the path and in the fixed part of a pattern."""
    real = [os.path.realpath(text) if text.startswith("/") else text for text in (name, *patterns)]
    return any(fnmatchcase(real[0], pattern) for pattern in real[1:])


def check_endpoint(policy: Policy, url: str) -> None:
    if policy.endpoints is not None and not any(_url_fits(url, each) for each in policy.endpoints):
        raise forbidden(f"The server at {url}", "endpoints", policy, _choose_from(policy.endpoints))


def _url_fits(url: str, pattern: str) -> bool:
    """Matches host and path separately, or `https://*.example.edu/*` could match any host."""
    given, wanted = urlsplit(url), urlsplit(pattern)
    path, paths = normpath(unquote(given.path) or "/"), wanted.path.rstrip("/") or "*"
    return (
        wanted.scheme in ("", given.scheme)
        and fnmatchcase(given.netloc.lower(), wanted.netloc.lower())
        and (fnmatchcase(path, paths) or fnmatchcase(f"{path}/", paths))
    )


def check_partitions(policy: Policy, partitions: Sequence[str], options: Sequence[str]) -> None:
    if policy.partitions is None:
        return
    for name in partitions:
        if name not in policy.partitions:
            fix = f"Set `slurm.partition`. {_choose_from(list(policy.partitions))}"
            raise forbidden(f"The partition {name}", "partitions", policy, fix)
        groups = policy.partitions[name].groups
        if groups is not None and _own_groups().isdisjoint(groups):
            fix = f"It is for the groups {', '.join(groups)}."
            raise forbidden(f"Your use of the partition {name}", "groups", policy, fix)
    for option in options:
        if option[2:].partition("=")[0] not in _HARMLESS_OPTIONS.split():
            fix = f"Use the `slurm` settings. {_choose_from(_HARMLESS_OPTIONS.split())}"
            raise forbidden(f"The sbatch option {option}", "partitions", policy, fix)


def _own_groups() -> set[str]:
    names = set()
    for number in (os.getgid(), *os.getgroups()):
        with suppress(KeyError):
            names.add(grp.getgrgid(number).gr_name)
    return names


def check_login_node(
    policy: Policy, *, local_backend: bool = False, head: bool = False, relay: bool = False
) -> None:
    """The arguments say what would run on the login node."""
    rules = policy.login_nodes
    if local_backend and not rules.local_backend:
        fix = "Use `ari-hpc submit`, or for a model `ari-hpc model serve`."
        raise forbidden("Computing on this machine", "login_nodes.local_backend", policy, fix)
    if head and not rules.head:
        fix = "Use `ari-hpc submit`, which queues it as a job."
        raise forbidden("A coordinator on this machine", "login_nodes.head", policy, fix)
    if relay and not rules.relay:
        fix = "Use a model that the compute nodes can reach, such as one from `model serve`."
        raise forbidden("A relay on this machine", "login_nodes.relay", policy, fix)


def check_servers(settings: Settings, policies: Sequence[Policy]) -> None:
    """Checks every server that is sent a run's text against the policies."""
    memory = settings.memory
    urls = [] if settings.llm.server else [settings.llm.base_url or OPENAI]
    urls += settings.skills.addresses
    if memory.backend == "letta":
        urls += filter(None, [memory.letta_url, memory.embedding_url])
    for policy in policies:
        check_web(policy, settings)
        for url in urls:
            check_endpoint(policy, url)
