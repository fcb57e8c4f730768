"""Keeps a model's answers on disk, so that work that is begun again asks for none twice."""

import asyncio
import hashlib
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.llm.reply import Reply

_REPLY = TypeAdapter(Reply)


@dataclass
class Memo:
    folder: Path
    on_spent: Callable[[Ledger], None] = lambda _: None
    _asked: Counter[str] = field(default_factory=Counter)

    def place_for(self, *question: object) -> Path:
        """Asked again, as after an unusable answer, a question has a place of its own."""
        key = hashlib.sha256(json.dumps(question).encode()).hexdigest()[:32]
        self._asked[key] += 1
        return self.folder / f"{key}-{self._asked[key]}.json"

    def recall(self, place: Path) -> Reply | None:
        return _REPLY.validate_json(place.read_bytes()) if place.exists() else None

    async def keep(self, place: Path, role: str, reply: Reply) -> None:
        self.on_spent(Ledger({role: reply.tokens}))
        self.folder.mkdir(parents=True, exist_ok=True)
        await asyncio.to_thread(atomic.write_text, place, _REPLY.dump_json(reply).decode())
