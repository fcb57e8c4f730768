"""`ear publish` and `ear clone`: a bundle to and from a tarball, a git remote or a web address."""

import filecmp
import re
import tempfile
from pathlib import Path

import httpx2

from ari_hpc.checkpoint import folders
from ari_hpc.ear import archive, git
from ari_hpc.errors import AriError, BadInput

_TARBALL = re.compile(r"\.(tar\.gz|tgz|tar)(/content|\?.*)?$", re.IGNORECASE)


def write_tarball(folder: Path, file: Path) -> None:
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".") as scratch:
        archive.pack(folder, draft := Path(scratch, "bundle"))
        if file.exists() and not filecmp.cmp(draft, file, shallow=False):
            raise BadInput(f"{file} exists already.", "Name another file.")
        draft.replace(file)


def clone(reference: str, target: Path, expected_digest: str) -> str:
    """A git remote is asked for `#BRANCH`, or else for the branch that `publish` would name."""
    digest = expected_digest.strip().lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise BadInput("That is no sha256.", "Give the 64 characters that the paper states.")
    folders.require_unused(target)
    with tempfile.TemporaryDirectory() as folder:
        file, scratch = Path(reference), Path(folder)
        if re.match(r"https?://", reference) and _TARBALL.search(reference):
            _download(reference, file := scratch / "bundle")
        elif _TARBALL.search(reference) and not file.is_file():
            raise BadInput(f"There is no file {file}.", "Check the path.")
        elif not file.is_file():
            remote, _, branch = reference.partition("#")
            file = git.fetch(remote, branch or git.branch_of(digest), scratch)
        return archive.unpack(file, target, digest)


def _download(url: str, file: Path) -> None:
    try:
        with (
            httpx2.stream("GET", url, follow_redirects=True, timeout=60) as response,
            file.open("wb") as stream,
        ):
            stream.writelines(response.raise_for_status().iter_bytes())
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise AriError(f"{url} cannot be fetched: {str(error).partition(chr(10))[0]}") from None
