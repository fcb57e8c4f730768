"""Completes a view's mounts: the host's system below them, and covers over what is hidden."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ari_hpc.sandbox import host_image
from ari_hpc.sandbox.view import Mount, View


def all_mounts(view: View, own: Sequence[Mount], scratch: Path) -> list[Mount]:
    """Each after those that it lies in."""
    shared = [*(host_image.system_mounts() if view.image is None else ()), *view.mounts]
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
