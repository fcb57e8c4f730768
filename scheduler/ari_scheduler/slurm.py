"""The scheduler contract, on Slurm."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ari_scheduler import accounting, commands, output
from ari_scheduler.contract import Action, Job, NoAnswer, Request, SchedulerError, Task

IDS_A_COMMAND = 2000


class SlurmScheduler:
    def __init__(self, logs: Path, *, use_pyslurm: bool = False) -> None:
        self.logs, self.use_pyslurm = logs, use_pyslurm

    def submit(self, request: Request) -> Job:
        from ari_scheduler.batch import BatchJob

        return BatchJob(request, self.logs).send()

    def queue(self, jobs: Sequence[Job]) -> list[Task]:
        """Returns all of the user's tasks. Slurm lists ended ones for a few more minutes."""
        clusters = {job.cluster for job in jobs if job.id} or {None}
        return [task for name in clusters for task in output.parse_queue(self._listing(name), name)]

    def act(self, action: Action, tasks: Sequence[Task]) -> None:
        for cluster in {task.cluster for task in tasks}:
            ids = [task.id for task in tasks if task.cluster == cluster]
            for start in range(0, len(ids), IDS_A_COMMAND):
                some = ids[start : start + IDS_A_COMMAND]
                if action == "cancel":
                    commands.run("scancel", "--quiet", *_on(cluster), *some)
                else:
                    verb = "uhold" if action == "hold" else action  # `hold` may be an admin's hold
                    commands.run("scontrol", *_on(cluster), verb, ",".join(some))

    def history(self, ids: Sequence[str], cluster: str | None = None) -> list[Task]:
        try:
            rows = accounting.tasks(f"--jobs={','.join(ids[:IDS_A_COMMAND])}", *_on(cluster))
        except SchedulerError:
            return []  # many clusters keep no accounts
        return [
            Task(row["JobName"], 0, task_id, "ended", row["State"], elapsed=int(row["ElapsedRaw"]))
            for task_id, row in rows.items()
        ]

    def _listing(self, cluster: str | None) -> str:
        if self.use_pyslurm and cluster is None:
            # pyslurm runs in its own process, since it can end or hang the one that imports it.
            reader = commands.python_command("ari_scheduler.pyslurm_reader")
            with suppress(subprocess.SubprocessError):
                return subprocess.run(
                    reader, capture_output=True, text=True, check=True, timeout=30
                ).stdout
            self.use_pyslurm = False
        selection = ["--all", "--array", "--states=all", f"--user={os.getuid()}", *_on(cluster)]
        try:
            return commands.run(
                "squeue", "--noheader", f"--Format={output.QUEUE_FORMAT}", *selection
            )
        except SchedulerError as error:
            raise NoAnswer(str(error)) from None


def _on(cluster: str | None) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []
