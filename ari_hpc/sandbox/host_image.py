"""The `host` image: an empty tree, into which the machine's own system is mounted read-only."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from ari_hpc.sandbox.view import Mount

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


@cache
def system_mounts() -> list[Mount]:
    folders = [_ROOT / name for name in _SYSTEM if not (_ROOT / name).is_symlink()]
    configuration = [path for name in _FROM_ETC.split() for path in (_ROOT / "etc").glob(name)]
    return [Mount(path, str(path)) for path in (*folders, *configuration) if path.exists()]


def tree_for(mounts: Sequence[Mount], folder: Path) -> Path:
    """Sandboxes cannot write to it, so those with the same mount points share one."""
    points = os.fsencode("\0".join(mount.target for mount in mounts))
    root = folder / f"root-{hashlib.sha256(points).hexdigest()[:16]}"
    return root if root.exists() else _lay_out(root, mounts)


def _lay_out(root: Path, mounts: Iterable[Mount]) -> Path:
    """With every mount point in place, so that the runtime needs no overlay."""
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
