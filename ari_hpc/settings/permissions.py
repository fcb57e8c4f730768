"""Refuses what a policy forbids outright. Amounts are fitted in `coordinator/quota.py`."""

import grp
import os
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from posixpath import normpath
from urllib.parse import unquote, urlsplit

from ari_hpc.errors import BadInput
from ari_hpc.settings.policy import Policy
from ari_hpc.settings.schema import Settings

# None of these changes what a job is given or charged.
_HARMLESS_OPTIONS = "comment exclude mail-type mail-user nice nodelist prefer reservation tmp wckey"


def forbidden(what: str, key: str, policy: Policy, fix: str) -> BadInput:
    return BadInput(f"{what} is not allowed by `{key}` in {policy.setter}.", fix)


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
    """With it, a node's model can reach any public address."""
    if settings.web.enabled and not policy.sandbox.network:
        raise forbidden("`web.enabled`", "sandbox.network", policy, "Do without it.")


def _matches(name: str, patterns: Sequence[str]) -> bool:
    """A path is taken for where it really is, and so is the fixed part of a pattern."""
    real = [os.path.realpath(text) if text.startswith("/") else text for text in (name, *patterns)]
    return any(fnmatchcase(real[0], pattern) for pattern in real[1:])


def check_endpoint(policy: Policy, url: str) -> None:
    if policy.endpoints is not None and not any(_url_fits(url, each) for each in policy.endpoints):
        raise forbidden(f"The server at {url}", "endpoints", policy, _choose_from(policy.endpoints))


def _url_fits(url: str, pattern: str) -> bool:
    """Host and path apart, or `https://*.example.edu/*` would let in any host with such a path."""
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
