"""A folder's files at one moment, and what changed between two such moments."""

from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.report import AddedFile, FilesChanged, ModifiedFile, UnchangedFile
from ari_hpc.harness.outputs import Outputs


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    sources: list[Entry]
    outputs: list[Entry]
    hashes: dict[str, str]  # of the sources, folders aside

    @classmethod
    def of(cls, folder: Path, outputs: Outputs, max_bytes: float = float("inf")) -> "Snapshot":
        """Nothing may be running in `folder`."""
        entries = folders.walk_if_there(folder, max_bytes)
        sources, rest = outputs.split(folder, entries)
        hashes = {e.path: folders.sha256(folder, e) for e in sources if e.kind != "folder"}
        return cls(folder, sources, rest, hashes)

    def has_same_sources(self, other: "Snapshot") -> bool:
        return (self.sources, self.hashes) == (other.sources, other.hashes)

    def changes_since(self, before: "Snapshot") -> FilesChanged:
        changes = FilesChanged(deleted=[path for path in before.hashes if path not in self.hashes])
        for path, digest in self.hashes.items():
            earlier = before.hashes.get(path)
            if earlier is None:
                changes.added.append(AddedFile(path=path, sha256=digest))
            elif earlier == digest:
                changes.inherited_unchanged.append(UnchangedFile(path=path))
            else:
                modified = ModifiedFile(path=path, sha256_before=earlier, sha256_after=digest)
                changes.modified.append(modified)
        return changes

    def changed_since(self, before: "Snapshot") -> list[Entry]:
        """The sources that cannot share their bytes with those of `before`."""
        inherited = set(before.sources)
        return [
            entry
            for entry in self.sources
            if entry not in inherited
            or self.hashes.get(entry.path) != before.hashes.get(entry.path)
        ]
