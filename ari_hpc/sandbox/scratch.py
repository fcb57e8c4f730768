"""A folder to work in: on this machine's own disk where it has one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from ari_hpc.checkpoint import folders
from ari_hpc.sandbox.view import SandboxError
from ari_scheduler.processes import Process


@contextmanager
def scratch_folder(configured: str | None, fallback: Path) -> Iterator[Path]:
    """Yields a new folder. Its parent holds only such folders, so sandboxes can hide it."""
    parent = Path(os.path.expandvars(configured)).expanduser() if configured else _local(fallback)
    try:
        own = _own_folder_in(parent)
        folder = Path(tempfile.mkdtemp(dir=own, prefix=_mark(os.getpid()))).resolve()
    except OSError as error:
        raise SandboxError(
            f"Cannot work in {parent} on {os.uname().nodename}: {error.strerror}.",
            "Set `sandbox.scratch` to a folder that every machine has.",
        ) from None
    _sweep(own)
    try:
        yield folder
    finally:
        folders.remove(folder)


def _mark(pid: int) -> str:
    """Returns a prefix that names a process, with the namespace in which its id is valid."""
    process = Process.of(pid)
    return f"{process.host}@{Path('/proc/self/ns/pid').stat().st_ino}@{pid}@{process.started}@"


def _sweep(parent: Path) -> None:
    """Removes the folders that killed tasks have left on this machine."""
    here = _mark(os.getpid()).split("@")[:2]
    for folder in parent.glob("*@*@*@*@*"):
        *place, pid = folder.name.split("@")[:3]
        if place == here and not folder.name.startswith(_mark(int(pid))):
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
