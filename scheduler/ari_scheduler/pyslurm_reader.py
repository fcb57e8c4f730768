"""Prints the user's queue as squeue would, read through pyslurm's binding of Slurm's library."""

import os
from typing import Any


def _clock(seconds: object) -> str:
    return f"{seconds // 60}:{seconds % 60:02d}" if isinstance(seconds, int) else "UNLIMITED"


def _task_id(job: Any) -> str:
    if not job.array_id:
        return str(job.id)
    # Task 0 is given as None.
    index = f"[{job.array_tasks_waiting}]" if job.array_tasks_waiting else job.array_task_id or 0
    return f"{job.array_id}_{index}"


def main() -> None:
    import pyslurm

    for job in pyslurm.Jobs.load().values():
        if job.user_id == os.getuid():
            limit = 60 * job.time_limit if isinstance(job.time_limit, int) else None
            times = [_clock(job.run_time), _clock(limit), job.preempt_time]
            facts = [_task_id(job), job.state, job.state_reason, job.partition, job.cpus, *times]
            print(*facts, job.name, sep="|")


if __name__ == "__main__":
    main()
