"""Times a search of a depth-20 lineage in a 10,000-node run, with the files backend."""

import asyncio
import random
import statistics
import tempfile
import time
from pathlib import Path

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.memory.records import FileHash, Record
from ari_hpc.memory.stores import NodeMemory, RunMemory
from ari_hpc.search.node import node_id
from ari_hpc.settings.schema import MemorySettings

NODES, DEPTH, RECORDS, WORDS, SEARCHES = 10_000, 20, 5, 80, 300

draw = random.Random(1)
ENGLISH = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(3, 9))) for _ in range(3000)]
JAPANESE = ["".join(chr(0x4E00 + draw.randrange(900)) for _ in range(3)) for _ in range(3000)]


def text(name: str, words: int) -> str:
    """One node in five writes without spaces."""
    japanese = name.endswith(("0", "5"))
    return ("の" if japanese else " ").join(
        draw.choices(JAPANESE if japanese else ENGLISH, k=words)
    )


def fill(paths: PathManager) -> None:
    files = [FileHash(path=f"work/file{n}.c", sha256="0" * 64) for n in range(5)]
    for name in map(node_id, range(NODES)):
        fields = {"node_id": name, "kind": "note", "source": "model", "created_at": ""}
        records = (
            Record(**fields, text=text(name, WORDS), artifacts=files) for _ in range(RECORDS)
        )
        paths.node(name).path.mkdir(parents=True)
        paths.node(name).memory.write_text("".join(record.as_line() for record in records))


async def search_once(run: RunMemory) -> float:
    *ancestors, own = map(node_id, draw.sample(range(NODES), DEPTH + 1))
    query, began = text(own, 6), time.perf_counter()
    await NodeMemory(run, own, ancestors, None).search(query, 5)
    return 1000 * (time.perf_counter() - began)


with tempfile.TemporaryDirectory() as folder:
    run = RunMemory(PathManager(Path(folder)), MemorySettings(), "")
    fill(run.paths)
    times = sorted(asyncio.run(search_once(run)) for _ in range(SEARCHES))
    print(f"median {statistics.median(times):.1f} ms, slowest {times[-1]:.1f} ms")
