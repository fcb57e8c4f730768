"""A real Slurm cannot be made to leave a job out of one listing."""

import asyncio
from types import SimpleNamespace

from ari_hpc.cluster.single_job import SingleJob
from ari_scheduler.contract import Request, Task


def test_a_job_that_one_poll_misses_is_not_taken_for_ended():
    listings = [[], *[[Task("job", 0, "1", "running")]] * 8]
    scheduler = SimpleNamespace(queue=lambda jobs: listings.pop(0))
    job = SingleJob(scheduler, Request("job", "module"), poll_seconds=0, file_delay=60)
    asyncio.run(job.wait(lambda: not listings))
    assert job.ended_at is None
