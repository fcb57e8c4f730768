"""A bundle as a branch of a git remote."""

import filecmp
import hashlib
import html
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx2

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.paths import find_run
from ari_hpc.checkpoint.reader import read_run
from ari_hpc.ear import archive
from ari_hpc.ear.manifest import MANIFEST, read_manifest, verify
from ari_hpc.errors import AriError, BadInput
from ari_hpc.text import last_lines, one_line

# The bytes must arrive as they are, whatever a .gitattributes or the user's config says.
_ATTRIBUTES = "* -text -filter -ident -export-subst -export-ignore -working-tree-encoding\n"
_AUTHOR = {"NAME": "ari-hpc", "EMAIL": "", "DATE": "2000-01-01T00:00:00Z"}

_TARBALL = re.compile(r"\.(tar\.gz|tgz|tar)(/content|\?.*)?$", re.IGNORECASE)

ZENODO = "https://zenodo.org"


def branch_of(digest: str) -> str:
    return f"ear-{digest[:12]}"


def push_branch(folder: Path, remote: str, scratch: Path) -> str:
    """Pushes to a branch of its own, and returns that. One bundle always gives one commit."""
    manifest, git = read_manifest(folder), _Repository(scratch)
    paths = "\0".join([MANIFEST, *(item.path for item in manifest.files)])
    git.run(
        "--work-tree", folder, "update-index", "--add", "-z", "--stdin", stdin=paths, cwd=folder
    )
    commit = git.run(
        "commit-tree", "--no-gpg-sign", "-m", f"Artifact {manifest.digest}", git.run("write-tree")
    )
    git.run("push", "--", remote, f"{commit}:refs/heads/{branch_of(manifest.digest)}")
    return branch_of(manifest.digest)


def fetch_branch(remote: str, branch: str, scratch: Path) -> Path:
    """Fetches the branch as a tarball, so that nothing is checked out before it is verified."""
    git = _Repository(scratch)
    git.run("fetch", "--depth=1", "--", remote, f"refs/heads/{branch}")
    git.run("archive", "--format=tar", "--output", scratch / "bundle.tar", "FETCH_HEAD")
    return scratch / "bundle.tar"


class _Repository:
    def __init__(self, scratch: Path) -> None:
        self.folder = scratch / "repository"
        self.run("init", "--bare", "--template=")
        (self.folder / "info").mkdir(exist_ok=True)
        (self.folder / "info/attributes").write_text(_ATTRIBUTES)

    def run(self, *words: str | Path, stdin: str = "", cwd: Path | None = None) -> str:
        author = {
            f"GIT_{who}_{key}": v for who in ("AUTHOR", "COMMITTER") for key, v in _AUTHOR.items()
        }
        try:
            done = subprocess.run(
                ["git", "--git-dir", self.folder, *words],
                input=stdin,
                env=os.environ | author,
                cwd=cwd,
                capture_output=True,
                text=True,
            )
        except FileNotFoundError:
            raise BadInput("git is not installed.", "Install it, or use a tarball.") from None
        if done.returncode:
            raise AriError("git failed:", last_lines(done.stderr, 5))
        return done.stdout.strip()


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
            file = fetch_branch(remote, branch or branch_of(digest), scratch)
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


def deposit_on_zenodo(
    file: Path, site: str, title: str, digest: str, authors: Sequence[str]
) -> str:
    """Uploads to a new draft, and returns its page. Publishing it is left to its owner."""
    """Returns the draft's page."""
    if not (token := os.environ.get("ZENODO_TOKEN")):
        raise BadInput(
            "Zenodo needs a token.",
            "Make one with the scope deposit:write, and export ZENODO_TOKEN.",
        )
    depositions = f"{site.rstrip('/')}/api/deposit/depositions"
    with httpx2.Client(headers={"Authorization": f"Bearer {token}"}, timeout=300) as client:
        draft = _call(client, "POST", depositions, json={})
        bucket, page = draft["links"]["bucket"], draft["links"]["html"]
        if httpx2.URL(bucket).copy_with(raw_path=b"/") != httpx2.URL(site).copy_with(raw_path=b"/"):
            raise AriError(f"{site} wants the file, and so your token, sent to {bucket}.")
        with file.open("rb") as stream:
            checksum = hashlib.file_digest(stream, "md5").hexdigest()
            stream.seek(0)
            stored = _call(client, "PUT", f"{bucket}/{file.name}", content=stream)
        if stored.get("checksum") != f"md5:{checksum}":
            raise AriError(
                f"The upload to {page} was damaged.", "Delete that draft, and try again."
            )
        if authors:  # Zenodo takes no metadata without them
            metadata = {
                "title": title,
                "upload_type": "software",
                "description": html.escape(
                    f"The artifact of “{title}”. The sha256 of its manifest.lock is {digest}."
                ),
                "creators": [{"name": name} for name in authors],
                "access_right": "closed",
            }
            _call(client, "PUT", f"{depositions}/{draft['id']}", json={"metadata": metadata})
    return str(page)


def _call(client: httpx2.Client, method: str, url: str, **body: Any) -> Any:
    try:
        response = client.request(method, url, **body)
        if response.is_success:
            return response.json()
    except (httpx2.HTTPError, ValueError) as error:
        raise AriError(f"Zenodo cannot be reached at {url}: {error}") from None
    fix = "Check ZENODO_TOKEN and its scope." if response.status_code in (401, 403) else ""
    raise AriError(f"Zenodo answered {response.status_code}: {one_line(response.text, 300)}", fix)


class Bundle:
    """A bundle that has been verified. A run's must be the one that its journal records."""

    def __init__(
        self, name: str | None, workspace: Path, expected_digest: str | None = None
    ) -> None:
        self.title, self.authors, recorded = "Experiment artifact", list[str](), None
        self.outdates_paper = False
        if name and (Path(name) / MANIFEST).is_file():
            self.folder = Path(name).absolute()
        elif name and Path(name).is_dir() and not (Path(name) / "nodes").is_dir():
            raise BadInput(f"{name} has no {MANIFEST}.", "Name a bundle's folder, or a run.")
        else:
            run = read_run(find_run(workspace, name))
            paths, state = run.paths, run.state
            self.folder, self.authors = paths.ear, run.record.settings.paper.authors
            recorded = state.ear_digest
            if paths.paper.markdown.exists():
                self.title = paths.paper.markdown.read_text("utf-8").partition("\n")[0].lstrip("# ")
                self.outdates_paper = not state.has_current_paper
        self.digest = verify(self.folder, expected_digest or recorded)

    def to_tarball(self, file: Path | None) -> str:
        file = file or Path(f"{branch_of(self.digest)}.tar.gz")
        write_tarball(self.folder, file)
        return f"Wrote {file}."

    def to_git(self, remote: str) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            return f"Pushed the branch {push_branch(self.folder, remote, Path(scratch))}."

    def to_zenodo(self, site: str, authors: list[str]) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            self.to_tarball(file := Path(scratch, f"{branch_of(self.digest)}.tar.gz"))
            page = deposit_on_zenodo(file, site, self.title, self.digest, authors or self.authors)
        return (
            f"Uploaded to a draft, which only you can see: {page}\nComplete and publish it there."
        )
