"""Turns a node's report into typed records, and closes its memory."""

from collections.abc import Iterator

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.folders import sha256_of
from ari_hpc.checkpoint.paths import NodeFolder
from ari_hpc.checkpoint.report import LARGE_OUTPUT_BYTES, NodeReport
from ari_hpc.memory.records import Backing, Kind, Record, read_records
from ari_hpc.text import cut_middle

MAX_TEXT_CHARACTERS = 2000
MAX_NUMBERS_IN_TEXT = 20


def consolidate(folder: NodeFolder, report: NodeReport, with_typed_records: bool) -> None:
    """Before the node counts as finished. Done again after a crash, it gives the same file."""
    records = [
        *read_records(folder.notes),
        *(typed_records(folder, report) if with_typed_records else ()),
    ]
    atomic.write_text(folder.memory, "".join(record.as_line() for record in records))


def typed_records(folder: NodeFolder, report: NodeReport) -> Iterator[Record]:
    def record(kind: Kind, text: str, **fields: object) -> Record:
        return Record.model_validate(
            {
                "node_id": report.node_id,
                "kind": kind,
                "text": cut_middle(text.strip(), MAX_TEXT_CHARACTERS),
                "created_at": report.completed_at,
                **fields,
            }
        )

    task = f"Task: {report.original_direction}"
    if report.status == "failed":
        text = f"{task}\nIt failed ({report.failure}): {report.cause}"
        yield record("failure_case", text, source="harness", artifacts=_backing(folder, report))
    elif measured := report.measurements:
        shown = [f"{k} = {v:.6g}" if isinstance(v, float) else k for k, v in measured.items()]
        yield record(
            "experiment_result",
            f"{task}\nMeasured: {', '.join(shown[:MAX_NUMBERS_IN_TEXT])}",
            source="harness",
            metrics=measured,
            artifacts=_backing(folder, report),
        )
    opinions = [report.what_was_done, report.evaluator_reason, *report.concerns]
    if report.parent_id and any(opinions):
        yield record("reflection", "\n".join(filter(None, opinions)), source="model")


def _backing(folder: NodeFolder, report: NodeReport) -> list[Backing]:
    """Large outputs are left out, for they are kept only while their node is among the best."""
    changes, work = report.files_changed, folder.work.name
    digests = {
        file.relative_to(folder.path).as_posix(): sha256_of(file)
        for file in (folder.report, folder.measurements)
        if file.exists()
    }
    digests |= {f"{work}/{file.path}": file.sha256 for file in changes.added}
    digests |= {f"{work}/{file.path}": file.sha256_after for file in changes.modified}
    digests |= {a.filename: a.sha256 for a in report.artifacts if a.size <= LARGE_OUTPUT_BYTES}
    # A name that is not UTF-8 is spelt with escapes in the report, and leads to no file.
    return [Backing(path=path, sha256=sha) for path, sha in digests.items() if "\\udc" not in path]
