"""The run's dealings with the scheduler: submitting tasks, charging for them, ending them."""

import asyncio
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ari_hpc.checkpoint.events import TasksEnded, TasksQueued, TasksRequested
from ari_hpc.checkpoint.seats import Seats
from ari_hpc.coordinator.dispatch import jobs
from ari_hpc.coordinator.run import Run
from ari_hpc.coordinator.tasks import DISMISSED, task_name
from ari_scheduler.contract import NoAnswer, QueueFull, Refused, SchedulerError, Task

T = TypeVar("T")

GOODBYE_SECONDS = 3
EXIT_SECONDS = 2  # from a task's last sign of life until Slurm stops charging


class Fleet:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.scheduler = jobs.scheduler_for(run.record, run.paths)
        self.seats = Seats(run.paths)
        self.is_local = run.record.backend == "local"
        self.prefix = jobs.job_prefix(run.paths)
        self.seen: dict[str, Task] = {}  # the user's tasks at the last poll
        self.seen_at = 0.0
        self.has_news = False  # something happened that the next poll should not be long in seeing
        # One thread: a slow Slurm never stalls the search, and a cancel waits for a submission.
        self._thread = ThreadPoolExecutor(max_workers=1)

    async def ask(self, call: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call)

    def is_own(self, job_name: str) -> bool:
        return job_name.startswith(self.prefix) and not jobs.is_head(job_name)

    async def look(self) -> None:
        """The one query of a poll."""
        tasks, began = self.run.tasks, time.time()
        names = {
            task.request.name for task in tasks.live.values() if self.is_own(task.request.name)
        }
        found = await self.ask(lambda: self.scheduler.queue([tasks.jobs[name] for name in names]))
        self.seen = {task_name(task.job_name, task.index): task for task in found}
        self.seen_at = began

    async def submit(self, count: int, seconds: float | None, sub_job: str | None = None) -> None:
        """Raises QueueFull or Refused. With no answer, the next polls look for the job by name."""
        run, slurm = self.run, self.run.settings.slurm
        name = f"{self.prefix}{len(run.tasks.jobs) + 1}"
        granted = (task.cpus for task in self.seen.values() if self.is_own(task.job_name))
        requested = TasksRequested(
            name=name,
            count=count,
            seconds=seconds,
            cpus=max([run.record.provision.fit.task_cpus, *granted]),
            gpus=slurm.gpus * slurm.nodes,
            sub_job=sub_job,
        )
        request = jobs.task_request(run.paths, run.record, requested)
        run.log(requested)
        try:
            job = await self.ask(lambda: self.scheduler.submit(request))
            run.log(TasksQueued(name=name, job_id=job.id, cluster=job.cluster))
        except (QueueFull, Refused):
            names = [task_name(name, index) for index in range(count)]
            run.log(TasksEnded(tasks=names, state="REFUSED"))
            raise
        except NoAnswer:
            self.has_news = True
        self.has_news |= request.held

    def end(self, names: Iterable[str], state: str) -> None:
        """Gives back what the tasks have not used of their time."""
        live, now = self.run.tasks.live, time.time()
        used = {name: self._seconds_used(name, now) for name in names if name in live}
        if used:
            cpus = {name: max(live[name].request.cpus, self._seen_cpus(name)) for name in used}
            core_seconds = sum(seconds * cpus[name] for name, seconds in used.items())
            gpu_seconds = sum(seconds * live[name].request.gpus for name, seconds in used.items())
            self.run.log(
                TasksEnded(
                    tasks=[*used], state=state, core_seconds=core_seconds, gpu_seconds=gpu_seconds
                )
            )

    async def dismiss(self, *, gently: bool) -> None:
        """Ends every task of this run. Idle ones get a moment to leave by themselves."""
        deadline = time.monotonic() + GOODBYE_SECONDS * gently
        while self.seats.holders() and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        try:
            await self.ask(lambda: None)  # a submission may be under way
            await self.look()
            own = [t for t in self.seen.values() if self.is_own(t.job_name) and t.phase != "ended"]
            await self.ask(lambda: self.scheduler.act("cancel", own))
        except SchedulerError as error:
            self.run.observer.say(
                f"Slurm did not cancel the tasks; they will leave unasked: {error}"
            )
        for task, number in self.seats.holders().items():
            self.seats.free(number, task)
        self.end(list(self.run.tasks.live), DISMISSED)

    def _seen_cpus(self, name: str) -> int:
        return self.seen[name].cpus if name in self.seen else 0

    def _seconds_used(self, name: str, now: float) -> float:
        """Never less than Slurm will count, though it is not asked."""
        record, task = self.run.tasks.live[name], self.seen.get(name)
        if task is None or task.elapsed is None:
            return min(now - record.request.at + EXIT_SECONDS, record.limit)
        if task.phase == "ended":
            return task.elapsed
        since = now - self.seen_at
        if task.phase == "queued" and record.started_at is None and since < EXIT_SECONDS:
            return 0
        return min(task.elapsed + since + EXIT_SECONDS, max(record.limit, task.elapsed))
