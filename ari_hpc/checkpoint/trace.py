"""`trace.jsonl`: a node's conversation and measurements, written as they happen."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ari_hpc.checkpoint.atomic import naming_errors
from ari_hpc.domain.report import Ledger, Tokens, timestamp


class Trace:
    def __init__(self, file: Path) -> None:
        self.file = file

    def add(self, kind: str, text: str, **details: object) -> None:
        with (
            naming_errors(self.file),
            self.file.open("a", encoding="utf-8", errors="backslashreplace") as stream,
        ):
            entry = {"at": timestamp(), "kind": kind, "text": text, **details}
            stream.write(json.dumps(entry, ensure_ascii=False) + "\n")

    def tokens(self) -> Ledger:
        """Adds up the tokens in the trace, for an attempt that left no other record of them."""
        ledger = Ledger()
        for entry in self.entries():
            if "tokens" in entry:
                ledger.spend("agent", Tokens(**entry["tokens"]))
        return ledger

    def entries(self) -> Iterator[dict[str, Any]]:
        content = self.file.read_bytes() if self.file.exists() else b""
        return map(json.loads, content.split(b"\n")[:-1])
