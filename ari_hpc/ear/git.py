"""A bundle as a branch of a git remote."""

import os
import subprocess
from pathlib import Path

from ari_hpc.ear.manifest import MANIFEST, read_manifest
from ari_hpc.errors import AriError, BadInput
from ari_hpc.text import last_lines

# The bytes must arrive as they are, whatever a .gitattributes or the user's config says.
_ATTRIBUTES = "* -text -filter -ident -export-subst -export-ignore -working-tree-encoding\n"
_AUTHOR = {"NAME": "ari-hpc", "EMAIL": "", "DATE": "2000-01-01T00:00:00Z"}


def branch_of(digest: str) -> str:
    return f"ear-{digest[:12]}"


def push(folder: Path, remote: str, scratch: Path) -> str:
    """To a branch of its own, which it returns. The same bundle gives the same commit."""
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


def fetch(remote: str, branch: str, scratch: Path) -> Path:
    """As a tarball, so that nothing is checked out before it is verified."""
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
