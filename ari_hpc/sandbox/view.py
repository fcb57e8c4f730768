"""What a sandbox sees: the contract between a run and any runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ari_hpc.errors import AriError
from ari_hpc.sandbox.limits import Limits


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
    hidden: Sequence[Path] = ()  # covered, should a mount hold them
    variables: Mapping[str, str] = field(default_factory=dict)
    path: Sequence[str] = ()  # in front of the image's PATH
    network: bool = False
    gpus: bool = False
    limits: Limits | None = None  # None where Slurm sets them
