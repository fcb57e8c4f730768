"""A folder's files at one moment, what changed since another, and which changes are allowed."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.domain.report import FilesChanged, ModifiedFile, SourceFile
from ari_hpc.harness.outputs import Outputs
from ari_hpc.settings.experiment import Experiment


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    sources: list[Entry]
    outputs: list[Entry]
    hashes: dict[str, str]  # of the sources that are not folders

    @classmethod
    def of(cls, folder: Path, outputs: Outputs, max_bytes: float = float("inf")) -> "Snapshot":
        """Takes a snapshot. Nothing may be running in `folder`."""
        entries = folders.walk_if_there(folder, max_bytes)
        return cls.hashed(folder, entries, outputs.among(folder, entries))

    @classmethod
    def hashed(cls, folder: Path, entries: list[Entry], outputs: Collection[str]) -> "Snapshot":
        files = (e for e in entries if e.kind != "folder" and e.path not in outputs)
        hashes = {entry.path: folders.sha256(folder, entry) for entry in files}
        return cls(folder, entries, [], hashes).marking_as_outputs(outputs)

    def marking_as_outputs(self, paths: Collection[str]) -> "Snapshot":
        """Moves `paths` to the outputs. A folder stays a source while it holds one."""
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
        """Moves `paths` to the outputs, each folder with all that it holds."""
        gone = set(paths)
        for entry in self.sources:
            if entry.path.rpartition("/")[0] in gone:
                gone.add(entry.path)
        return self.marking_as_outputs(gone)

    def with_files_of(self, other: "Snapshot", paths: set[str]) -> "Snapshot":
        """Returns this snapshot with `paths` as in `other`, or removed if that lacks them."""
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
        """Compares contents and modes. A file that turned out to be an output is no change."""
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
        """Returns the sources that are new or changed, and so cannot be shared with `before`."""
        inherited = set(before.sources)
        return [
            entry
            for entry in self.sources
            if entry not in inherited
            or self.hashes.get(entry.path) != before.hashes.get(entry.path)
        ]


class ProtectedFiles:
    def __init__(
        self, experiment: Experiment, secrets: Secrets, fixed_inputs: Iterable[str] = ()
    ) -> None:
        self.secrets, self.fixed_inputs = secrets, frozenset(fixed_inputs)
        self._protected = GitIgnoreSpec.from_lines(experiment.protected)
        self._editable = (
            GitIgnoreSpec.from_lines([*experiment.editable, *experiment.state])
            if experiment.editable is not None
            else None
        )

    def is_protected(self, path: str) -> bool:
        """Says whether the experiment's `protected` or `editable` forbids changing it."""
        if self._protected.match_file(path):
            return True
        return self._editable is not None and not self._editable.match_file(path)

    def enforce(self, files: Snapshot, parent: Snapshot) -> tuple[Snapshot, list[str]]:
        """Undoes the changes that are not allowed, and names them. No sandbox may be running.

        A file that may not be added stays in the folder for the loop's own use, but is no source.
        """
        changed = {e.path for e in files.changed_since(parent) if e.kind != "folder"}
        changed |= parent.hashes.keys() - files.hashes.keys()
        undone = {path for path in changed if not self._may_change(path, files)}
        if not undone:
            return files, []
        restored = [entry for entry in parent.sources if entry.path in undone]
        folders.copy_over(restored, parent.folder, files.folder)
        return files.with_files_of(parent, undone), sorted(undone)

    def _may_change(self, path: str, files: Snapshot) -> bool:
        if path in self.fixed_inputs or self.is_protected(path):
            return False
        return path not in files.hashes or not self.secrets.is_secret(path, files.folder / path)


def _folders_above(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in found:
            found.add(path)
    return found
