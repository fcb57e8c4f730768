"""A folder's files at one moment, and what changed between two such moments."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.report import FilesChanged, ModifiedFile, SourceFile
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
        return cls.hashed(folder, entries, outputs.among(folder, entries))

    @classmethod
    def hashed(cls, folder: Path, entries: list[Entry], outputs: Collection[str]) -> "Snapshot":
        files = (e for e in entries if e.kind != "folder" and e.path not in outputs)
        hashes = {entry.path: folders.sha256(folder, entry) for entry in files}
        return cls(folder, entries, [], hashes).less_outputs(outputs)

    def less_outputs(self, paths: Collection[str]) -> "Snapshot":
        """A folder among them stays a source for as long as it holds one."""
        if not paths:
            return self
        kept = {entry.path for entry in self.sources if entry.path not in paths}
        kept |= _folders_above(kept)
        return Snapshot(
            self.folder,
            [entry for entry in self.sources if entry.path in kept],
            [*self.outputs, *(entry for entry in self.sources if entry.path not in kept)],
            {path: sha for path, sha in self.hashes.items() if path in kept},
        )

    def without(self, paths: Collection[str]) -> "Snapshot":
        """A folder among them goes with all that it holds."""
        gone = set(paths)
        for entry in self.sources:
            if entry.path.rpartition("/")[0] in gone:
                gone.add(entry.path)
        return self.less_outputs(gone)

    def with_files_of(self, other: "Snapshot", paths: set[str]) -> "Snapshot":
        """As it is once these files are as in `other`, or gone if that does not have them."""
        taken = paths & other.hashes.keys()
        above = _folders_above(taken)
        rest = self.without(paths | (above & self.hashes.keys()))
        present = {entry.path for entry in rest.sources}
        restored = taken | above
        added = [e for e in other.sources if e.path in restored and e.path not in present]
        sources = sorted([*rest.sources, *added], key=lambda entry: entry.path.split("/"))
        outputs = [e for e in self.outputs if e.path not in restored]
        outputs = [entry for entry in outputs if taken.isdisjoint(_folders_above([entry.path]))]
        hashes = rest.hashes | {path: other.hashes[path] for path in taken}
        return Snapshot(self.folder, sources, outputs, hashes)

    def has_same_sources(self, other: "Snapshot") -> bool:
        return (self.sources, self.hashes) == (other.sources, other.hashes)

    def differs_from(self, before: "Snapshot") -> bool:
        """In a file's content or mode. A file that has turned out to be an output is no change."""
        outputs = {entry.path for entry in self.outputs}
        has_deleted = any(path not in self.hashes and path not in outputs for path in before.hashes)
        return has_deleted or any(entry.kind != "folder" for entry in self.changed_since(before))

    def changes_since(self, before: "Snapshot") -> FilesChanged:
        changes = FilesChanged(deleted=[path for path in before.hashes if path not in self.hashes])
        changed = {entry.path for entry in self.changed_since(before)}
        for path, digest in self.hashes.items():
            earlier = before.hashes.get(path)
            if earlier is None:
                changes.added.append(SourceFile(path=path, sha256=digest))
            elif path not in changed:
                changes.inherited_unchanged.append(SourceFile(path=path, sha256=digest))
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


def _folders_above(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in found:
            found.add(path)
    return found
