"""`manifest.lock`, whose own sha256 is the bundle's digest."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ValidationError

from ari_hpc.checkpoint import folders
from ari_hpc.errors import AriError, BadInput

MANIFEST = "manifest.lock"
OUTPUT_FOLDER = "reproduced"  # what reproduce.sh leaves is no part of the bundle

# The key says whether a file is listed, and whether it is there.
_DIFFERENCES = {
    (True, True): "has changed",
    (True, False): "is missing",
    (False, True): "is not listed",
}


def is_safe_path(path: str) -> bool:
    parts = path.split("/")
    return path.isprintable() and not {"", ".", "..", ".git"} & {part.lower() for part in parts}


def _safe(path: str) -> str:
    if not is_safe_path(path):
        raise ValueError("it leaves the bundle")
    return path


class Item(BaseModel, frozen=True):
    path: Annotated[str, AfterValidator(_safe)]
    sha256: str
    size: int


class Manifest(BaseModel):
    version: Literal[1] = 1
    files: list[Item]

    @classmethod
    def parse(cls, content: bytes) -> "Manifest":
        try:
            return cls.model_validate_json(content)
        except ValidationError as invalid:
            raise AriError(f"{MANIFEST} is damaged: {invalid.errors()[0]['msg']}.") from None

    @property
    def content(self) -> bytes:
        files = [item.model_dump() for item in sorted(self.files, key=lambda item: item.path)]
        fields = {"version": self.version, "files": files}
        return json.dumps(
            fields, sort_keys=True, separators=(",", ":"), ensure_ascii=False
        ).encode()

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def check(self, found: Iterable[Item], expected_digest: str | None) -> str:
        """Returns the digest, if the files are exactly those that are listed."""
        listed, present = ({item.path: item for item in each} for each in (self.files, found))
        differences = [
            f"{path} {_DIFFERENCES[path in listed, path in present]}"
            for path in sorted(listed.keys() | present.keys())
            if listed.get(path) != present.get(path)
        ]
        if differences:
            more = [f"and {len(differences) - 20} more"] if len(differences) > 20 else []
            raise AriError(
                f"The files do not match {MANIFEST}:", "\n".join([*differences[:20], *more])
            )
        if (
            expected_digest
            and expected_digest.strip().lower().removeprefix("sha256:") != self.digest
        ):
            raise AriError(
                f"The bundle's digest is {self.digest},", f"but {expected_digest} was expected."
            )
        return self.digest


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise BadInput(f"{folder} has no {MANIFEST}.", "`ari-hpc ear build RUN` makes a bundle.")
    return Manifest.parse((folder / MANIFEST).read_bytes())


def verify(folder: Path, expected_digest: str | None = None) -> str:
    manifest = read_manifest(folder)
    entries = [
        entry
        for entry in folders.walk(folder, skip=".git".__eq__)
        if entry.kind != "folder"
        and entry.path != MANIFEST
        and PurePosixPath(entry.path).parts[0] != OUTPUT_FOLDER
    ]
    found = (
        Item.model_construct(path=e.path, sha256=folders.sha256(folder, e), size=e.size)
        for e in entries
    )
    return manifest.check(found, expected_digest)
