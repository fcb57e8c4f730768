"""Puts a node's files into its attempt's folder, and its report last."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.paths import NodeFolder
from ari_hpc.domain.report import Artifact, NodeReport, timestamp
from ari_hpc.harness.outputs import role_of
from ari_hpc.harness.series import MeasurementSeries

REPORT_GROWTH = 5  # times the report's size, for the judge's words and for later copies


@dataclass
class NodeWriter:
    folder: NodeFolder
    report: NodeReport
    series: MeasurementSeries

    def __post_init__(self) -> None:
        self.files, self.parent, self.kept = self.series.files, self.series.parent, self.series.kept
        self._secrets = self.series.runner.protected.secrets
        own_name = self.kept / self.folder.measurements.name
        if own_name.exists():
            own_name.rename(self.kept / self.folder.programs_measurements.name)
        self.measured = self._without_secrets(self.kept, folders.walk_if_there(self.kept))
        has_outputs = self.report.parent_id and self.files is not self.parent
        outputs = self.files.outputs if has_outputs else []
        self.outputs = self._without_secrets(self.files.folder, outputs)

    def write(self, most_bytes: int | None) -> None:
        if most_bytes is not None:
            self._fit_into(most_bytes)
        with atomic.naming_errors(self.folder.report):
            self._store()

    def _without_secrets(self, folder: Path, entries: list[Entry]) -> list[Entry]:
        return [
            entry
            for entry in entries
            if not self._secrets.is_secret(entry.path, folder / entry.path)
        ]

    def _size(self) -> int:
        new = (*self.files.changed_since(self.parent), *self.outputs, *self.measured)
        written = (file for file in (self.folder.trace, self.folder.notes) if file.exists())
        return (
            sum(entry.size for entry in new)
            + sum(file.stat().st_size for file in written)
            + REPORT_GROWTH * len(self.report.model_dump_json())
        )

    def _fit_into(self, most_bytes: int) -> None:
        """Outputs are dropped first. If the sources alone are too large, the node fails."""
        if self._size() > most_bytes:
            self.outputs, self.measured = [], []
        if self._size() > most_bytes and self.files.changed_since(self.parent):
            self.report.fail(
                "files", f"Its files exceed its share of `budget.disk`, {most_bytes:,} bytes."
            )
            self.files = self.parent
            self.report.files_changed = self.parent.changes_since(self.parent)

    def _store(self) -> None:
        folder, report = self.folder, self.report
        changed = self.files.changed_since(self.parent)
        folders.share(set(self.files.sources).difference(changed), self.parent.folder, folder.work)
        folders.store([*changed, *self.outputs], self.files.folder, folder.work)
        if self.measured or report.repeats:
            folders.store(self.measured, self.kept, folder.measured)
            repeats = [repeat.model_dump() for repeat in report.repeats]
            atomic.write_text(folder.measurements, json.dumps(repeats))
        report.artifacts = [
            *_artifacts(self.outputs, self.files.folder, folder.work.name),
            *_artifacts(self.measured, self.kept, folder.measured.name),
        ]
        report.stored_bytes, report.completed_at = self._size(), timestamp()
        atomic.write_model(folder.report, report)


def _artifacts(entries: list[Entry], source: Path, prefix: str) -> Iterator[Artifact]:
    for entry in entries:
        if entry.kind == "file":
            yield Artifact(
                filename=f"{prefix}/{entry.path}",
                role=role_of(entry),
                sha256=folders.sha256(source, entry),
                size=entry.size,
            )
