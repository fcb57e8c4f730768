"""Verifies and publishes a run's bundle, or any bundle's folder."""

import tempfile
from pathlib import Path

from ari_hpc.checkpoint.find import find_run
from ari_hpc.checkpoint.record import read_record
from ari_hpc.coordinator.state import RunState
from ari_hpc.ear import git, transfer, zenodo
from ari_hpc.ear.manifest import MANIFEST, verify
from ari_hpc.errors import BadInput

ZENODO = "https://zenodo.org"


class Bundle:
    """Verified. That of a run must also be the one that its journal records."""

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
            paths = find_run(workspace, name)
            record = read_record(paths)
            self.folder, self.authors = paths.ear, record.settings.paper.authors
            state = RunState.replay(paths, record)
            recorded = state.ear_digest
            if paths.paper.markdown.exists():
                self.title = paths.paper.markdown.read_text("utf-8").partition("\n")[0].lstrip("# ")
                self.outdates_paper = not state.has_current_paper
        self.digest = verify(self.folder, expected_digest or recorded)

    def to_tarball(self, file: Path | None) -> str:
        file = file or Path(f"{git.branch_of(self.digest)}.tar.gz")
        transfer.write_tarball(self.folder, file)
        return f"Wrote {file}."

    def to_git(self, remote: str) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            return f"Pushed the branch {git.push(self.folder, remote, Path(scratch))}."

    def to_zenodo(self, site: str, authors: list[str]) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            self.to_tarball(file := Path(scratch, f"{git.branch_of(self.digest)}.tar.gz"))
            page = zenodo.deposit(file, site, self.title, self.digest, authors or self.authors)
        return (
            f"Uploaded to a draft, which only you can see: {page}\nComplete and publish it there."
        )
