"""Pulls, builds and identifies images. They are kept in the workspace, since homes are small."""

import hashlib
import io
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any

from ari_hpc.checkpoint import folders
from ari_hpc.errors import BadInput
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.view import SandboxError
from ari_hpc.text import last_lines

_PLAIN = {"singularity_options": ["--nocolor"]}
_REGISTRY_NAME = re.compile(r"(docker|oras|library)://[\w][\w./:@-]*")


class ImageStore:
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self.folder, self.runtime = folder, runtime

    def locate(self, image: str) -> Path | None:
        """Returns the image's path, after pulling it if need be, or None for `host`."""
        if image == "host":
            return None
        if "://" in image:
            return self.pull(image)
        if not Path(image).exists():
            raise BadInput(
                f"The image {image} does not exist.",
                "Give `host`, a SIF, a folder or a `docker://` name; see `ari-hpc image list`.",
            )
        return Path(image)

    def pull(self, name: str) -> Path:
        if not _REGISTRY_NAME.fullmatch(name):
            raise BadInput(
                f"`{name}` is not an image's name.", "Write it like docker://python:3.12."
            )
        readable = re.sub(r"[^\w.]+", "-", name.partition("://")[2])[:80]
        target = self.folder / f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:8]}.sif"
        if target.exists():
            return target
        return self._make(name, target, lambda client, draft: client.pull(name, draft, **_PLAIN))

    def unpack(self, sif: Path, sif_digest: str) -> Path:
        """Unpacks a SIF into a folder, for machines on which a user may not mount one."""
        target = self.folder / f"{sif.stem}-{sif_digest.partition(':')[2][:12]}"
        return target if target.exists() else self.build(str(sif), target, as_folder=True)

    def build(self, source: str, target: Path, *, as_folder: bool = False) -> Path:
        """Builds an image from a definition file, a SIF or a folder."""

        def build(client: Any, draft: str) -> None:
            client.build(source, draft, sandbox=as_folder, sudo=False, **_PLAIN)

        return self._make(source, target, build)

    def _make(self, source: str, target: Path, action: Callable[[Any, str], None]) -> Path:
        """Runs `action` on a draft, so that the image appears complete or not at all."""
        if not self.runtime.is_apptainer:
            raise BadInput(
                f"{self.runtime.name} cannot read {source}.",
                "Use `sandbox.runtime: apptainer`, or give a folder as the image.",
            )
        from spython.logger import bot
        from spython.main import Client
        from spython.utils import ScopedEnvVar

        bot.level = 0
        self.folder.mkdir(parents=True, exist_ok=True)
        target.parent.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(dir=target.parent, prefix="."))
        draft = stage / target.name
        cache = f"{self.runtime.name.upper()}_CACHEDIR"
        with ExitStack() as scope:
            scope.callback(folders.remove, stage)
            path = f"{self.runtime.program.parent}:{os.environ.get('PATH', '')}"
            scope.enter_context(ScopedEnvVar("PATH", path))
            scope.enter_context(ScopedEnvVar(cache, os.getenv(cache, str(self.folder / ".cache"))))
            messages = scope.enter_context(redirect_stdout(io.StringIO()))
            action(Client, str(draft))
            if not draft.exists():
                # spython prints every message twice.
                lines = dict.fromkeys(messages.getvalue().splitlines())
                raise SandboxError(f"No image came of {source}:", last_lines("\n".join(lines), 3))
            if draft.is_dir() and target.is_dir():
                return target  # another run was quicker
            return draft.replace(target)


def digest(image: Path | None) -> str:
    """Hashes a SIF's bytes, or a folder's file names, sizes and times."""
    if image is None:
        return "host"
    if image.is_file():
        with image.open("rb") as stream:
            return f"sha256:{hashlib.file_digest(stream, 'sha256').hexdigest()}"
    listing = hashlib.sha256()
    for folder, subfolders, files in os.walk(image):
        subfolders.sort()
        for path in (Path(folder, name) for name in sorted(files)):
            status = path.lstat()
            listing.update(
                bytes(path.relative_to(image)) + b" %d %d" % (status.st_size, status.st_mtime)
            )
    return f"listing:{listing.hexdigest()}"
