"""A run's memory as a whole, and as one node may see and change it."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

from ari_hpc.checkpoint.paths import NodeFolder, PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.domain.report import timestamp
from ari_hpc.errors import AriError, BadInput
from ari_hpc.logs import log
from ari_hpc.memory import keywords
from ari_hpc.memory.records import NoteKind, Record, read_lines, read_records, trace_records
from ari_hpc.search.tree import Tree
from ari_hpc.settings import schema

if TYPE_CHECKING:
    from ari_hpc.memory.letta import LettaIndex

MAX_NOTE_CHARACTERS = 4000
MAX_NOTES = 100
MAX_RESULTS = 100

Collection = Literal["node", "react"]  # all records, and all steps of loops

GATHER_SECONDS = 1
RETRY_SECONDS = 15


class IndexUnavailable(AriError):
    pass


class Found(BaseModel):
    records: list[Record]
    note: str = ""


def check_backend(settings: schema.MemorySettings) -> None:
    if settings.backend != "letta":
        return
    for key in ("letta_url", "embedding_url", "embedding_model"):
        if not getattr(settings, key):
            fix = "Set it. There is no default, which would send your records to a hosted service."
            raise BadInput(f"The Letta backend needs `memory.{key}`.", fix)
    if not find_spec("letta_client"):
        raise BadInput(
            "Letta's client is not installed.", "In a checkout, run `pip install '.[letta]'`."
        )


@dataclass(frozen=True)
class RunMemory:
    paths: PathManager
    settings: schema.MemorySettings
    run_hash: str

    @classmethod
    def of(cls, paths: PathManager, record: RunRecord) -> "RunMemory":
        """Derives the hash from the run's record, so that moving the checkpoint keeps it."""
        origin = f"{record.created_at} {record.experiment.text}".encode()
        return cls(paths, record.settings.memory, hashlib.sha256(origin).hexdigest()[:12])

    def index(self) -> AbstractAsyncContextManager["LettaIndex"]:
        check_backend(self.settings)
        from ari_hpc.memory.letta import connect

        return connect(self.settings, self.run_hash)

    def reader(self, collection: Collection) -> Callable[[str], list[Record]]:
        if collection == "react":
            return lambda node_id: trace_records(self.paths.node(node_id))
        return lambda node_id: read_records(self.paths.node(node_id).memory)

    async def search(
        self, collection: Collection, finished: Sequence[str], query: str, limit: int
    ) -> Found:
        """Searches all nodes, for the researcher. `finished` is in the journal's order."""
        read = self.reader(collection)
        return await self.rank(collection, {name: read(name) for name in finished}, query, limit)

    async def rank(
        self, collection: str, parts: dict[str, list[Record]], query: str, limit: int
    ) -> Found:
        """Returns the best matches. Whatever an index says, they are all from `parts`."""
        if not query.strip() or not 1 <= limit <= MAX_RESULTS:
            raise BadInput(f"A search needs words, and a limit from 1 to {MAX_RESULTS}.")
        records, note = [record for part in parts.values() for record in part], ""
        if self.settings.backend == "letta" and records:
            try:
                async with self.index() as index:
                    archive = await index.update(collection, list(parts), parts.__getitem__)
                    nearest = await index.nearest(archive, query, limit)
                by_id = {record.id: record for record in records}
                return Found(records=[by_id[each] for each in nearest if each in by_id])
            except IndexUnavailable as outage:
                note = f"Searched by keywords. {outage}"
        places = keywords.rank([record.text for record in records], query, limit)
        return Found(records=[records[at] for at in places], note=note)


@dataclass
class NodeMemory:
    """A node's own records and its ancestors'. It reads no others, however large the run is."""

    run: RunMemory
    node_id: str
    ancestor_ids: Sequence[str]
    attempt: NodeFolder | None  # None if the node is not running
    _has_searched: bool = False

    def records(self, node_id: str) -> list[Record]:
        if node_id == self.node_id and self.attempt and self.attempt.path.exists():
            return read_records(self.attempt.notes)
        if node_id != self.node_id and node_id not in self.ancestor_ids:
            raise BadInput(f"{node_id} is neither {self.node_id} nor one of its ancestors.")
        return read_records(self.run.paths.node(node_id).memory)

    def add(self, text: str, kind: NoteKind = "note", node_id: str | None = None) -> Record:
        if node_id not in (None, self.node_id):
            raise BadInput(f"{self.node_id} cannot write to the memory of {node_id}.")
        if not 0 < len(text.strip()) <= MAX_NOTE_CHARACTERS:
            raise BadInput(f"A record has from 1 to {MAX_NOTE_CHARACTERS:,} characters.")
        record = Record(
            node_id=self.node_id,
            kind=kind,
            source="model",
            text=text.strip(),
            created_at=timestamp(),
        )
        if self.attempt and not self.attempt.report.exists():
            if len(read_lines(self.attempt.notes)) >= MAX_NOTES:
                raise BadInput(f"A node may add {MAX_NOTES} records.")
            with suppress(FileNotFoundError), self.attempt.notes.open("ab", buffering=0) as notes:
                notes.write(record.as_line().encode())
            # The notes are gathered once the report is there, so one that came later is lost.
            if not self.attempt.report.exists() and self.attempt.path.exists():
                return record
        raise BadInput(f"{self.node_id} is not running, so its memory cannot change.")

    async def search(self, query: str, limit: int) -> Found:
        lineage = (*self.ancestor_ids, self.node_id)
        parts = {record.id: [record] for name in lineage for record in self.records(name)}
        self._has_searched = True
        return await self.run.rank(self._collection, parts, query, limit)

    async def close(self) -> None:
        """Drops the node's collection, which is a copy. `ari-hpc delete` removes any left."""
        if self._has_searched and self.run.settings.backend == "letta":
            with suppress(IndexUnavailable):
                async with self.run.index() as index:
                    await index.drop(self._collection)

    @property
    def _collection(self) -> str:
        return f"scope_{self.node_id}"


async def keep_indexing(memory: RunMemory, tree: Tree, say: Callable[[str], None]) -> None:
    """Keeps Letta's collections up with a live run. Nothing waits for this."""
    indexed, archive, is_down = 0, None, False
    while True:
        await asyncio.sleep(RETRY_SECONDS if is_down else GATHER_SECONDS)
        if indexed == len(tree.finished):
            continue
        finished = list(tree.finished)
        try:
            async with memory.index() as index:
                updated = await index.update("node", finished, memory.reader("node"))
                if updated != archive:
                    await index.provide_agent(updated)
                await index.update("react", finished, memory.reader("react"))
            indexed, archive, is_down = len(finished), updated, False
        except IndexUnavailable as outage:
            if not is_down:
                log.warning(outage)
                say(f"{outage}\nNothing is lost; nodes search by keywords meanwhile.")
            is_down = True
