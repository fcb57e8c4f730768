"""Brings the user's modules, environment and data into a sandbox's view, read-only."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ari_hpc.checkpoint.record import LoadedModules
from ari_hpc.errors import BadInput
from ari_hpc.sandbox.runtimes import SYSTEM_PATH
from ari_hpc.sandbox.view import Mount, View
from ari_hpc.settings.schema import Settings
from ari_hpc.text import last_lines

LOAD_SECONDS = 120
MAX_LINK_HOPS = 16

# It starts with no modules, or one that the user's shell has loaded would seem to change nothing.
_SCRIPT = """
exec 3>&1 1>&2
type module &>/dev/null || . "${MODULESHOME:-/usr/share/modules}/init/bash" || exit
[ -z "$OWN_MODULEPATH" ] || export MODULEPATH=$OWN_MODULEPATH
module purge
printf '\\0\\0BEFORE\\0' >&3; env -0 >&3
module load "$@" || exit
printf '\\0\\0AFTER\\0' >&3; env -0 >&3
"""
_BOOKKEEPING = re.compile(r"_|LMOD|MODULE|LOADEDMODULES|BASH_FUNC|SHLVL$|.*_modshare$|MANPATH$")
_SHARED_BY_ALL = ("/usr", "/etc", "/var", "/var/tmp", "/tmp", "/run", "/dev", "/dev/shm", "/proc")
_UNDER_A_PREFIX = ("bin", "sbin", "lib", "lib64", "include")

_OURS = ("/work", "/evaluator", "/ancestors", "/jobs", "/run/ari", "/proc", "/dev")


def load_modules(names: Sequence[str]) -> LoadedModules:
    if not names:
        return LoadedModules()
    before, after = _environments(names)
    changed = {
        name: value
        for name, value in after.items()
        if value != before.get(name) and name.isidentifier() and not _BOOKKEEPING.match(name)
    }
    earlier_path = before.get("PATH", "").split(":")
    path = [
        entry for entry in changed.pop("PATH", "").split(":") if entry and entry not in earlier_path
    ]
    entries = [*path, *(entry for value in changed.values() for entry in value.split(":"))]
    found = set(_folders(entries))
    folders = sorted(folder for folder in found if found.isdisjoint(folder.parents))
    return LoadedModules(variables=changed, path=path, folders=folders)


def _environments(names: Sequence[str]) -> list[dict[str, str]]:
    kept = {
        name: os.environ[name] for name in ("HOME", "USER", "MODULESHOME") if name in os.environ
    }
    done = subprocess.run(
        ["timeout", str(LOAD_SECONDS), "bash", "--login", "-c", _SCRIPT, "bash", *names],
        env={**kept, "PATH": SYSTEM_PATH, "OWN_MODULEPATH": os.environ.get("MODULEPATH", "")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    listings = re.split("\0\0(?:BEFORE|AFTER)\0", done.stdout)[1:]
    if done.returncode or len(listings) != 2:
        raise BadInput(
            f"`module load {' '.join(names)}` failed: {last_lines(done.stderr, 5)}",
            "Check `sandbox.modules` against `module avail`.",
        )
    entries = ([entry.partition("=") for entry in listing.split("\0")] for listing in listings)
    return [{name: value for name, _, value in each} for each in entries]


def _folders(entries: Sequence[str]) -> Iterator[Path]:
    """Yields the folders to mount: a program's whole prefix, unless that holds much else."""
    home = Path.home()
    too_wide = {home, *home.parents, home / ".local", *map(Path, _SHARED_BY_ALL)}
    for path in (Path(entry) for entry in entries if entry.startswith("/")):
        if not path.exists() or path in too_wide:
            continue
        is_part = path.name in _UNDER_A_PREFIX and path.parent not in too_wide
        yield path.parent if is_part else path


def view_for(
    settings: Settings,
    image: Path | None,
    modules: LoadedModules,
    data: Path | None,
    hidden: list[Path],
    data_links: Mapping[str, Path] = {},
) -> View:
    """Returns the view that all sandboxes of a run share."""
    sandbox = settings.sandbox
    mounts = [_bind(text) for text in sandbox.binds]
    mounts += [Mount(folder, str(folder)) for folder in modules.folders]
    variables, path = {**modules.variables, **sandbox.variables}, list(modules.path)
    if data := sandbox.data or data:
        mounts.append(Mount(_existing(data, "sandbox.data"), "/data"))
        mounts += [_link_target(source, place) for place, source in data_links.items()]
    if environment := sandbox.environment:
        _existing(environment / "bin", "sandbox.environment")
        folders = dict.fromkeys([environment, environment.resolve(), *_interpreter(environment)])
        mounts += [Mount(folder.resolve(), str(folder)) for folder in folders]
        is_conda = (environment / "conda-meta").is_dir()
        variables["CONDA_PREFIX" if is_conda else "VIRTUAL_ENV"] = str(environment)
        path.insert(0, str(environment / "bin"))
    return View(
        image=image,
        mounts=mounts,
        hidden=hidden,
        variables=variables,
        path=path,
        network=sandbox.network,
        gpus=settings.slurm.gpus > 0,
    )


def _existing(path: Path, key: str) -> Path:
    if not path.exists():
        raise BadInput(f"`{key}` needs {path}, which does not exist.", "Check the path.")
    return path


def _bind(text: str) -> Mount:
    source, _, target = text.partition(":")
    inside = Path(target or source)
    if not _is_free(inside):
        raise BadInput(
            f"`sandbox.binds` cannot put {source} at {inside}.",
            f"Write `{source}:/mnt/NAME`. Binds are read-only, and {', '.join(_OURS)} are taken.",
        )
    return Mount(_existing(Path(source), "sandbox.binds"), str(inside))


def _link_target(source: Path, place: str) -> Mount:
    if not _is_free(Path(place)):
        raise BadInput(
            f"The data's link to {source} would lead to {place}, which the sandbox needs itself.",
            "Put a copy in its place.",
        )
    return Mount(source, place)


def _is_free(place: Path) -> bool:
    covers_ours = any(Path(ours).is_relative_to(place) for ours in (*_OURS, "/tmp"))
    within_ours = any(place.is_relative_to(ours) for ours in _OURS)
    return place.is_absolute() and ".." not in place.parts and not (covers_ours or within_ours)


def _interpreter(environment: Path) -> Iterator[Path]:
    """Yields what a venv's python links to, which pyenv and uv keep in the user's home."""
    link = environment / "bin" / "python"
    for _ in range(MAX_LINK_HOPS):
        if not link.is_symlink():
            return
        link = link.parent / link.readlink()
        prefix = link.parent.parent
        if link.is_relative_to(environment) or prefix.resolve() in (Path("/usr"), Path("/")):
            continue
        if not any(prefix.glob("lib*/python*/os.py")):
            yield link
        elif prefix in (Path.home(), Path.home() / ".local"):  # these hold much more than Python
            yield from (link, *prefix.glob("lib*/python*"), *prefix.glob("lib*/libpython*"))
        else:
            yield prefix
