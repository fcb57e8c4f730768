"""The scheduler contract, on Slurm."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ari_scheduler import commands, output
from ari_scheduler.contract import (
    Job,
    Limits,
    NoAnswer,
    QueueFull,
    Refused,
    Request,
    Resources,
    Task,
)


class SlurmScheduler:
    def __init__(self, logs: Path) -> None:
        self.logs = logs

    def limits(self, partition: str | None) -> Limits:
        partitions = output.parse_partitions(commands.run("scontrol", "--all", "show", "partition"))
        defaults = [name for name, fields in partitions.items() if fields.get("Default") == "YES"]
        names = partition.split(",") if partition else defaults
        if unknown := [name for name in names if name not in partitions]:
            raise Refused(f"there is no partition `{unknown[0]}`, only {', '.join(partitions)}")
        times = [output.parse_time_limit(partitions[name].get("MaxTime", "")) for name in names]
        size = re.search(
            r"^MaxArraySize\s*=\s*(\d+)", commands.run("scontrol", "show", "config"), re.M
        )
        return Limits(min(filter(None, times), default=None), int(size[1]) if size else None)

    def check(self, resources: Resources) -> None:
        """Raises Refused if Slurm would never accept such a job."""
        from ari_scheduler.batch import as_words, sbatch_options

        try:
            commands.run("sbatch", "--test-only", *as_words(sbatch_options(resources)), "--wrap=:")
        except QueueFull:
            return

    def submit(self, request: Request) -> Job:
        from ari_scheduler.batch import BatchJob

        return BatchJob(request, self.logs).send()

    def tasks(self, jobs: Sequence[Job]) -> list[Task]:
        names = {job.name for job in jobs}
        clusters = {job.cluster for job in jobs}
        return [task for cluster in clusters for task in _queue(cluster) if task.job_name in names]

    def cancel(self, jobs: Sequence[Job]) -> None:
        # By name first: the id of a job that ended long ago may be another's by now.
        for cluster in {job.cluster for job in jobs}:
            tasks = self.tasks([job for job in jobs if job.cluster == cluster])
            if ids := {task.id.split("_")[0] for task in tasks if task.phase != "ended"}:
                commands.run("scancel", "--quiet", *_on(cluster), *sorted(ids))


def _on(cluster: str | None) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _queue(cluster: str | None) -> list[Task]:
    """All of this user's tasks. Slurm lists those that have ended for some minutes more."""
    selection = ["--all", "--array", "--states=all", f"--user={os.getuid()}", *_on(cluster)]
    try:
        listing = commands.run(
            "squeue", "--noheader", f"--format={output.QUEUE_FORMAT}", *selection
        )
    except (Refused, QueueFull) as error:
        raise NoAnswer(str(error)) from None
    return output.parse_queue(listing)
