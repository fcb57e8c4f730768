"""`memory.jsonl`: a node's records, and how they are made from its report."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.folders import sha256_of
from ari_hpc.checkpoint.paths import NodeFolder
from ari_hpc.checkpoint.trace import Trace
from ari_hpc.domain.report import LARGE_OUTPUT_BYTES, NodeReport, Text, Value
from ari_hpc.text import cut_middle

NoteKind = Literal["note", "reflection", "failure_case"]
Kind = Literal[NoteKind, "experiment_result", "trace"]

MAX_STEP_CHARACTERS = 1000

MAX_TEXT_CHARACTERS = 2000
MAX_NUMBERS_IN_TEXT = 20


class FileHash(BaseModel):
    path: Text  # relative to the node's folder
    sha256: str


class Record(BaseModel):
    node_id: str
    kind: Kind
    source: Literal["harness", "model"]  # only the harness's records are backed by files
    text: Text
    created_at: str
    metrics: dict[Text, Value] = {}
    artifacts: list[FileHash] = []

    @property
    def id(self) -> str:
        content = f"{self.node_id} {self.kind} {self.created_at} {self.text}"
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    def as_line(self) -> str:
        return self.model_dump_json() + "\n"


def read_lines(file: Path) -> list[bytes]:
    try:
        return file.read_bytes().splitlines()
    except FileNotFoundError:
        return []


def read_records(file: Path) -> list[Record]:
    """Skips damaged lines, which `memory audit` reports."""
    records = []
    for line in read_lines(file):
        with suppress(ValidationError):
            records.append(Record.model_validate_json(line))
    return records


def trace_records(folder: NodeFolder) -> list[Record]:
    """Returns one record for each step in a finished node's trace."""
    records = []
    for entry in Trace(folder.trace).entries():
        calls = (f"{call['name']} {call['arguments']}" for call in entry.get("calls", ()))
        if text := cut_middle("\n".join([entry["text"], *calls]).strip(), MAX_STEP_CHARACTERS):
            records.append(
                Record(
                    node_id=folder.path.name,
                    kind="trace",
                    source="model",
                    text=text,
                    created_at=entry["at"],
                )
            )
    return records


def consolidate(folder: NodeFolder, report: NodeReport, with_typed_records: bool) -> None:
    """Writes a node's memory before it counts as finished. It is safe to redo after a crash."""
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


def _backing(folder: NodeFolder, report: NodeReport) -> list[FileHash]:
    """Lists the files behind a record, but no large outputs: only the best nodes keep those."""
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
    return [FileHash(path=path, sha256=sha) for path, sha in digests.items() if "\\udc" not in path]
