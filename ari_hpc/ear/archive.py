"""A bundle as a tarball: the same bytes every time, and checked in full before it is unpacked."""

import gzip
import hashlib
import os
import shutil
import tarfile
import tempfile
import zlib
from pathlib import Path

from ari_hpc.ear.manifest import MANIFEST, Item, Manifest, is_safe_path, read_manifest
from ari_hpc.errors import AriError

LARGEST_MANIFEST = 128 * 1024**2


def pack(folder: Path, file: Path) -> None:
    paths = sorted([MANIFEST, *(item.path for item in read_manifest(folder).files)])
    with (
        file.open("wb") as raw,
        gzip.GzipFile("", "wb", compresslevel=6, fileobj=raw, mtime=0) as zipped,
        tarfile.open(fileobj=zipped, mode="w") as archive,
    ):
        for path in paths:
            member = tarfile.TarInfo(path)
            member.size = (folder / path).stat().st_size
            member.mode = 0o755 if os.access(folder / path, os.X_OK) else 0o644
            with (folder / path).open("rb") as stream:
                archive.addfile(member, stream)


def unpack(file: Path, target: Path, expected_digest: str | None) -> str:
    """Returns the digest. `target` appears only if every check passes."""
    try:
        with tarfile.open(file) as archive:
            members = _members(archive)
            digest = _check(archive, members, expected_digest)
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as building:
                for path, member in members.items():
                    _extract(archive, member, Path(building, "new", path))
                Path(building, "new").replace(target)
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile):
        raise AriError("That is no tarball, or one that was cut off.", "Fetch it again.") from None
    return digest


def _members(archive: tarfile.TarFile) -> dict[str, tarfile.TarInfo]:
    members = {}
    for member in archive:
        path = member.name.removeprefix("./")
        if member.isdir() and (path == "." or is_safe_path(path)):
            continue
        if not is_safe_path(path) or not member.isreg() or path in members:
            cause = f"{path!r} leads out of the archive, is no plain file, or is there twice."
            raise AriError(cause, "Nothing was unpacked.")
        members[path] = member
    return members


def _check(
    archive: tarfile.TarFile, members: dict[str, tarfile.TarInfo], expected: str | None
) -> str:
    listing = members.get(MANIFEST)
    stream = listing and listing.size <= LARGEST_MANIFEST and archive.extractfile(listing)
    if not stream:
        raise AriError(f"The archive has no {MANIFEST} at its top, so it is no bundle.")
    manifest = Manifest.parse(stream.read())
    manifest.check(manifest.files, expected)  # so that no time goes into hashing a wrong bundle
    sizes = {item.path: item.size for item in manifest.files}

    def item(path: str, member: tarfile.TarInfo) -> Item:
        stream = sizes.get(path) == member.size and archive.extractfile(member)
        digest = hashlib.file_digest(stream, "sha256").hexdigest() if stream else ""  # type: ignore[call-overload]
        return Item(path=path, sha256=digest, size=member.size)

    return manifest.check(
        (item(*each) for each in members.items() if each[0] != MANIFEST), expected
    )


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch(0o777 if member.mode & 0o100 else 0o666, exist_ok=False)
    source = archive.extractfile(member)
    assert source
    with file.open("wb") as stream:
        shutil.copyfileobj(source, stream)
