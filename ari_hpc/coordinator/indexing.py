"""Keeps Letta's collections up with the run. Nothing waits for this."""

import asyncio

from ari_hpc.coordinator.run import Run
from ari_hpc.memory.stores import IndexUnavailable, RunMemory

GATHER_SECONDS = 1
RETRY_SECONDS = 15


async def keep_indexing(run: Run) -> None:
    memory, indexed, archive, is_down = RunMemory.of(run.paths, run.record), 0, None, False
    while True:
        await asyncio.sleep(RETRY_SECONDS if is_down else GATHER_SECONDS)
        if indexed == len(run.tree.finished):
            continue
        finished = list(run.tree.finished)
        try:
            async with memory.index() as index:
                updated = await index.update("node", finished, memory.reader("node"))
                if updated != archive:
                    await index.provide_agent(updated)
                await index.update("react", finished, memory.reader("react"))
            indexed, archive, is_down = len(finished), updated, False
        except IndexUnavailable as outage:
            if not is_down:
                run.observer.say(f"{outage}\nNothing is lost; nodes search by keywords meanwhile.")
            is_down = True
