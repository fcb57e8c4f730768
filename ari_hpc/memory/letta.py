"""Letta as an index over the checkpoint's records, for search by meaning.

Letta filters by tags only after it has cut the results to their limit, so a crowd of siblings
would push an ancestor out. Each scope therefore has a collection of its own.
"""

import hashlib
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

import letta_client
from letta_client.types import Archive, EmbeddingConfigParam

from ari_hpc.memory.records import Record
from ari_hpc.memory.stores import IndexUnavailable
from ari_hpc.settings.schema import MemorySettings
from ari_hpc.text import one_line

TIMEOUT_SECONDS = 30
PARTS_AT_ONCE = 32
PASSAGES_AT_ONCE = 128
MOST_RESULTS = 100  # Letta's limit
PADDED_DIMENSIONS = 4096  # it pads every vector to this, whatever the model


@asynccontextmanager
async def connect(settings: MemorySettings, run_hash: str) -> AsyncIterator["LettaIndex"]:
    assert settings.letta_url, "without one, the client would turn to the hosted service"
    try:
        async with letta_client.AsyncLetta(
            base_url=settings.letta_url, timeout=TIMEOUT_SECONDS, max_retries=0
        ) as client:
            yield LettaIndex(client, settings, run_hash)
    except letta_client.APIError as error:
        cause = f"Letta at {settings.letta_url} failed: {one_line(error.message, 200)}"
        raise IndexUnavailable(cause) from None


async def try_letta(settings: MemorySettings) -> None:
    """Checks that the key, the database and the embedding model work."""
    async with connect(settings, secrets.token_hex(6)) as index:
        try:
            await index.nearest(await index.update("trial", [], lambda _: []), "trial", 1)
        finally:
            await index.drop("trial")


@dataclass(frozen=True)
class LettaIndex:
    client: letta_client.AsyncLetta
    settings: MemorySettings
    run_hash: str

    async def update(
        self, collection: str, parts: Sequence[str], records_of: Callable[[str], list[Record]]
    ) -> str:
        """Adds what the collection lacks, and returns its id. `parts` only ever grows at its end.

        The collection's description says how far it has got, so any process can go on from there.
        """

        def mark(count: int) -> str:
            last = records_of(parts[count - 1]) if 0 < count <= len(parts) else []
            content = f"{self._embedding} {[record.id for record in last]}"
            return f"{count} {hashlib.sha256(content.encode()).hexdigest()[:16]}"

        archive = await self._archive(collection, mark(0))
        count, _, _ = (archive.description or "").partition(" ")
        if not count.isdecimal() or archive.description != mark(int(count)):
            await self.drop(collection)  # it indexes another history, or by another model
            archive, count = await self._archive(collection, mark(0)), "0"
        for start in range(int(count), len(parts), PARTS_AT_ONCE):
            batch = parts[start : start + PARTS_AT_ONCE]
            await self._insert(archive, [record for part in batch for record in records_of(part)])
            await self.client.archives.update(archive.id, description=mark(start + len(batch)))
        return archive.id

    async def nearest(self, archive_id: str, query: str, limit: int) -> list[str]:
        """Returns distinct record ids. An interrupted update may have stored some twice."""
        found = await self.client.passages.search(
            archive_id=archive_id, query=query, limit=min(2 * limit, MOST_RESULTS)
        )
        ids = (str((each.passage.metadata or {}).get("record")) for each in found)
        return list(dict.fromkeys(ids))[:limit]

    async def drop(self, collection: str) -> None:
        for archive in await self._named(collection):
            await self.client.archives.delete(archive.id)

    async def provide_agent(self, archive_id: str) -> None:
        """Adds an agent, so that people can browse the records in Letta. It gets no message."""
        name = f"ari_agent_{self.run_hash}"
        agents = (await self.client.agents.list(name=name, limit=1)).items
        agent = next(iter(agents), None) or await self.client.agents.create(
            name=name,
            embedding_config=self._embedding,
            llm_config={
                "model": "unset",
                "model_endpoint_type": "openai",
                "model_endpoint": self.settings.embedding_url,
                "context_window": 32_000,
            },
        )
        await self.client.agents.archives.attach(archive_id, agent_id=agent.id)

    async def forget_run(self) -> None:
        for agent in (await self.client.agents.list(name=f"ari_agent_{self.run_hash}")).items:
            await self.client.agents.delete(agent.id)
        archives = [archive async for archive in self.client.archives.list(limit=200)]
        for archive in archives:
            if archive.name.startswith("ari_") and archive.name.endswith(f"_{self.run_hash}"):
                await self.client.archives.delete(archive.id)

    @property
    def _embedding(self) -> EmbeddingConfigParam:
        return {
            "embedding_endpoint_type": "openai",
            "embedding_endpoint": self.settings.embedding_url,
            "embedding_model": self.settings.embedding_model or "",
            "embedding_dim": PADDED_DIMENSIONS,
        }

    async def _named(self, collection: str) -> list[Archive]:
        name = f"ari_{collection}_{self.run_hash}"
        return (await self.client.archives.list(name=name, order="asc")).items

    async def _archive(self, collection: str, description: str) -> Archive:
        return next(iter(await self._named(collection)), None) or await self.client.archives.create(
            name=f"ari_{collection}_{self.run_hash}",
            description=description,
            embedding_config=self._embedding,
        )

    async def _insert(self, archive: Archive, records: list[Record]) -> None:
        for start in range(0, len(records), PASSAGES_AT_ONCE):
            await self.client.archives.passages.create_many(
                archive.id,
                passages=[
                    {
                        "text": record.text.replace("\0", " "),  # which Postgres cannot store
                        "metadata": {"record": record.id, "node_id": record.node_id},
                    }
                    for record in records[start : start + PASSAGES_AT_ONCE]
                ],
            )
