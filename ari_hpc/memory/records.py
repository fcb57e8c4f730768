"""`memory.jsonl`: a node's records, one a line."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from ari_hpc.checkpoint.paths import NodeFolder
from ari_hpc.checkpoint.report import Text, Value
from ari_hpc.checkpoint.trace import Trace
from ari_hpc.text import cut_middle

NoteKind = Literal["note", "reflection", "failure_case"]
Kind = Literal[NoteKind, "experiment_result", "trace"]

MAX_STEP_CHARACTERS = 1000


class Backing(BaseModel):
    path: Text  # from the node's folder
    sha256: str


class Record(BaseModel):
    node_id: str
    kind: Kind
    source: Literal["harness", "model"]  # only the harness's records are backed by files
    text: Text
    created_at: str
    metrics: dict[Text, Value] = {}
    artifacts: list[Backing] = []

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
    """A damaged line hides no other. `memory audit` reports it."""
    records = []
    for line in read_lines(file):
        with suppress(ValidationError):
            records.append(Record.model_validate_json(line))
    return records


def trace_records(folder: NodeFolder) -> list[Record]:
    """A finished node's steps, flat."""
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
