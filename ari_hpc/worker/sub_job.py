"""Runs a node's sub-job, in a sandbox like the node's own."""

import asyncio

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.sub_jobs import SubJob, Wish
from ari_hpc.harness.allocation import Allocation
from ari_hpc.text import cut_middle

MAX_OUTPUT_CHARACTERS = 100_000


async def run_sub_job(job: SubJob, allocation: Allocation, max_bytes: int) -> None:
    wish = Wish.model_validate_json(job.request.read_bytes())
    async with allocation.folder() as work:
        folders.copy(folders.walk(job.given), job.given, work)
        async with allocation.sandbox(work, [], {"ARI_CURRENT_NODE_ID": job.claim.id}) as sandbox:
            done = await sandbox.run(wish.command, wish.seconds)
        ending = done.over_limit or (
            f"stopped ({done.stopped_by})" if done.stopped_by else f"exit code {done.exit_code}"
        )
        try:
            folders.reclaim(work)
            await asyncio.to_thread(folders.store, folders.walk(work, max_bytes), work, job.work)
        except folders.TooLarge as excess:
            ending += f"; its files were not kept, for it left {excess}"
    atomic.write_text(
        job.result, f"{cut_middle(done.text, MAX_OUTPUT_CHARACTERS)}\n[{ending}]".lstrip()
    )
