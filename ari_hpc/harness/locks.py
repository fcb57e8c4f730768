"""Keeps a node from changing the files that are the rules of its experiment."""

from collections.abc import Iterable

from pathspec import GitIgnoreSpec

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.harness.snapshot import Snapshot
from ari_hpc.settings.experiment import Experiment


class Locks:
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
        """Whether `protected` or `editable` rules it out."""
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
