"""Finds out what `module load` gives: the variables, and the folders that they point to."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from ari_hpc.checkpoint.record import Software
from ari_hpc.errors import BadInput
from ari_hpc.sandbox.runtimes import SYSTEM_PATH
from ari_hpc.text import last_lines

LOAD_SECONDS = 120

# From an empty start, or a module that the user's shell has loaded would seem to change nothing.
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


def load_modules(names: Sequence[str]) -> Software:
    if not names:
        return Software()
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
    return Software(variables=changed, path=path, folders=folders)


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
    """A program needs its whole prefix, unless that holds much else."""
    home = Path.home()
    too_wide = {home, *home.parents, home / ".local", *map(Path, _SHARED_BY_ALL)}
    for path in (Path(entry) for entry in entries if entry.startswith("/")):
        if not path.exists() or path in too_wide:
            continue
        is_part = path.name in _UNDER_A_PREFIX and path.parent not in too_wide
        yield path.parent if is_part else path
