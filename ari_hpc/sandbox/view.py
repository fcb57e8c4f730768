"""What a sandbox sees, under any runtime: its mounts, the host's system, and what is hidden."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ari_hpc.errors import AriError
from ari_hpc.sandbox.limits import Limits

_ROOT = Path("/")
_SYSTEM = ("usr", "opt", "bin", "sbin", "lib", "lib32", "lib64")
# Only what compilers and interpreters need: the rest of /etc holds sites' and users' secrets.
_FROM_ETC = (
    "alternatives ld.so.cache ld.so.conf ld.so.conf.d localtime os-release hosts protocols "
    "services ssl/certs ssl/openssl.cnf pki/ca-trust pki/tls/certs crypto-policies fonts "
    "python3* R java* matplotlibrc openmpi* OpenCL"
)
_MOUNT_POINTS = ("proc", "sys", "dev", "etc", "tmp", "var/tmp")
_WRITTEN_BY_RUNTIME = ("etc/passwd", "etc/group", "etc/resolv.conf")


class SandboxError(AriError):
    """The environment is at fault, not the experiment."""


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False

    def make_point(self, point: Path) -> None:
        point.parent.resolve().mkdir(parents=True, exist_ok=True)
        if self.source.is_dir():
            point.mkdir(exist_ok=True)
        else:
            point.touch()


@dataclass(frozen=True)
class View:
    image: Path | None  # None is the host's own system
    mounts: Sequence[Mount] = ()
    hidden: Sequence[Path] = ()  # masked by an empty file or folder if a mount holds them
    variables: Mapping[str, str] = field(default_factory=dict)
    path: Sequence[str] = ()  # in front of the image's PATH
    network: bool = False
    gpus: bool = False
    limits: Limits | None = None  # None where Slurm sets them


@cache
def system_mounts() -> list[Mount]:
    folders = [_ROOT / name for name in _SYSTEM if not (_ROOT / name).is_symlink()]
    configuration = [path for name in _FROM_ETC.split() for path in (_ROOT / "etc").glob(name)]
    return [Mount(path, str(path)) for path in (*folders, *configuration) if path.exists()]


def root_folder_for(mounts: Sequence[Mount], folder: Path) -> Path:
    """Returns a root folder. It is read-only, so sandboxes with equal mount points share it."""
    points = os.fsencode("\0".join(mount.target for mount in mounts))
    root = folder / f"root-{hashlib.sha256(points).hexdigest()[:16]}"
    return root if root.exists() else _lay_out(root, mounts)


def _lay_out(root: Path, mounts: Iterable[Mount]) -> Path:
    """Creates a root with every mount point in place, so that the runtime needs no overlay."""
    for name in _MOUNT_POINTS:
        (root / name).mkdir(parents=True, exist_ok=True)
    for name in _WRITTEN_BY_RUNTIME:
        (root / name).touch()
    for name in _SYSTEM:
        if (_ROOT / name).is_symlink() and not (root / name).is_symlink():
            (root / name).symlink_to((_ROOT / name).resolve().relative_to(_ROOT))
    for mount in mounts:
        mount.make_point(root / mount.target.lstrip("/"))
    return root


def all_mounts(view: View, own: Sequence[Mount], scratch: Path) -> list[Mount]:
    """Returns a sandbox's mounts, each after the mounts that contain it."""
    shared = [*(system_mounts() if view.image is None else ()), *view.mounts]
    mounts = {m.target: m for m in (*shared, *_covers(shared, view.hidden, scratch), *own)}
    return sorted(mounts.values(), key=lambda mount: len(Path(mount.target).parts))


def _covers(mounts: Sequence[Mount], hidden: Sequence[Path], scratch: Path) -> Iterator[Mount]:
    empty_folder, empty_file = scratch / "empty", scratch / "empty-file"
    empty_folder.mkdir(exist_ok=True)
    empty_file.touch()
    secrets = {path.resolve() for path in hidden if path.exists()}
    outermost = [path for path in secrets if secrets.isdisjoint(path.parents)]
    for mount in mounts:
        source = mount.source.resolve()
        for secret in outermost:
            if secret.is_relative_to(source):
                target = Path(mount.target, secret.relative_to(source))
                yield Mount(empty_folder if secret.is_dir() else empty_file, str(target))
