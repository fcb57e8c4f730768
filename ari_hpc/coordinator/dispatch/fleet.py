"""The run's dealings with the scheduler: submitting tasks, charging for them, ending them."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from ari_hpc.checkpoint.events import TasksEnded, TasksQueued, TasksRequested
from ari_hpc.checkpoint.seats import Seats
from ari_hpc.coordinator.dispatch import jobs
from ari_hpc.coordinator.run import Run
from ari_hpc.coordinator.tasks import DISMISSED, task_name
from ari_scheduler.contract import NoAnswer, QueueFull, Refused, SchedulerError, Task

T = TypeVar("T")

GOODBYE_SECONDS = 3
CANCEL_TRIES = 3
PROLOG_SECONDS = 10  # that Slurm may charge before a task's process starts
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
        self._goodbyes: dict[str, int] = {}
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
        # The latest job names the cluster, also when only tasks that were given up are left.
        names = {*(task.request.name for task in tasks.live.values()), *[*tasks.jobs][-1:]}
        own = [tasks.jobs[name] for name in names if self.is_own(name)]
        found = await self.ask(lambda: self.scheduler.queue(own))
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
            gpus=slurm.gpu_count,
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

    def hear_goodbyes(self, state: str = "") -> None:
        self._goodbyes = self.seats.goodbyes()
        self.end(self._goodbyes, state)
        for name, seconds in self._goodbyes.items():
            self.seats.forget_goodbye(name, seconds)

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
        await self.ask(lambda: None)  # a submission may be under way
        try:
            await self.cancel_all()
        finally:
            # Those that run leave once they have no seat, even if Slurm was not reached.
            for task, number in self.seats.holders().items():
                self.seats.free(number, task)
        self.hear_goodbyes(DISMISSED)
        self.end(list(self.run.tasks.live), DISMISSED)

    async def cancel_all(self) -> None:
        """By the queue and not by the journal, so that a task that was given up goes too."""
        for tries_left in reversed(range(CANCEL_TRIES)):
            try:
                await self.look()
                tasks = (task for task in self.seen.values() if task.phase != "ended")
                own = [task for task in tasks if self.is_own(task.job_name)]
                await self.ask(partial(self.scheduler.act, "cancel", own))
                break
            except SchedulerError:
                if not tries_left:
                    raise
                await asyncio.sleep(2)

    def _seen_cpus(self, name: str) -> int:
        return self.seen[name].cpus if name in self.seen else 0

    def _seconds_used(self, name: str, now: float) -> float:
        """Never less than Slurm will count, though it is not asked."""
        record, task = self.run.tasks.live[name], self.seen.get(name)
        if task is None or task.elapsed is None:
            lived = self._goodbyes.get(name, math.inf) + PROLOG_SECONDS
            return min(min(lived, now - record.request.at) + EXIT_SECONDS, record.limit)
        if task.phase == "ended":
            return task.elapsed
        since = now - self.seen_at
        if task.phase == "queued" and record.started_at is None and since < EXIT_SECONDS:
            return 0
        return min(task.elapsed + since + EXIT_SECONDS, max(record.limit, task.elapsed))
