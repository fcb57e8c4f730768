"""Puts a node's files into its attempt's folder, and its report last."""

import errno
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.paths import NodeFolder
from ari_hpc.checkpoint.report import Artifact, NodeReport, timestamp
from ari_hpc.errors import AriError
from ari_hpc.harness.outputs import role_of
from ari_hpc.harness.snapshot import Snapshot


class CheckpointFull(AriError):
    """As against a machine's scratch disk, which another machine can stand in for."""


def publish_node(
    folder: NodeFolder, report: NodeReport, files: Snapshot, parent: Snapshot, kept: Path
) -> None:
    measured = folders.walk(kept) if kept.is_dir() else []
    measured = [entry for entry in measured if entry.path != folder.measurements.name]
    outputs = [] if files is parent else files.outputs
    try:
        replace(files, outputs=outputs).store(folder.work, parent)
        if measured or report.repeats:
            folders.store(measured, kept, folder.measured)
            repeats = [repeat.model_dump() for repeat in report.repeats]
            atomic.write_text(folder.measurements, json.dumps(repeats))
        report.artifacts = [
            *_artifacts(outputs, files.folder, folder.work.name),
            *_artifacts(measured, kept, folder.measured.name),
        ]
        report.completed_at = timestamp()
        atomic.write_model(folder.report, report)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise CheckpointFull(f"{folder.path} cannot be written: {error.strerror}.") from None
        raise


def _artifacts(entries: list[Entry], source: Path, prefix: str) -> Iterator[Artifact]:
    for entry in entries:
        if entry.kind == "file":
            yield Artifact(
                filename=f"{prefix}/{entry.path}",
                role=role_of(entry),
                sha256=folders.sha256(source, entry),
                size=entry.size,
            )
