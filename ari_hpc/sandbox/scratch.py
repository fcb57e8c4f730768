"""A folder to work in: on this machine's own disk where it has one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from ari_hpc.checkpoint import folders
from ari_hpc.sandbox.view import SandboxError


@contextmanager
def scratch_folder(configured: str | None, fallback: Path) -> Iterator[Path]:
    """It lies in a folder that holds only such folders, and that a sandbox can be kept from."""
    parent = Path(os.path.expandvars(configured)).expanduser() if configured else _local(fallback)
    try:
        folder = Path(tempfile.mkdtemp(dir=_own_folder_in(parent))).resolve()
    except OSError as error:
        raise SandboxError(
            f"Cannot work in {parent} on {os.uname().nodename}: {error.strerror}.",
            "Set `sandbox.scratch` to a folder that every machine has.",
        ) from None
    try:
        yield folder
    finally:
        folders.remove(folder)


def _own_folder_in(parent: Path) -> Path:
    folder = parent / f"ari-hpc-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid != os.getuid():  # another user took the name
        return Path(tempfile.mkdtemp(dir=parent, prefix="ari-hpc-"))
    return folder


def _local(fallback: Path) -> Path:
    for name in (os.environ.get("SLURM_TMPDIR"), tempfile.gettempdir(), "/var/tmp"):
        if name and os.access(name, os.W_OK) and _is_on_disk(Path(name).resolve()):
            return Path(name)
    fallback.mkdir(parents=True, exist_ok=True)
    return fallback


def _is_on_disk(folder: Path) -> bool:
    """Files in a tmpfs count against a job's memory, and `noexec` would stop what a node builds."""
    holding = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    mount = max(reversed(holding), key=lambda mount: len(mount.mountpoint), default=None)
    return mount is None or (mount.fstype not in ("tmpfs", "ramfs") and "noexec" not in mount.opts)
