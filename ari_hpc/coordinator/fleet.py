"""Keeps as many tasks queued as the search can use, and finds those that have died."""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ari_hpc.checkpoint.events import TasksEnded, TasksQueued, TasksRequested, TaskStarted
from ari_hpc.checkpoint.seats import Seats
from ari_hpc.coordinator import jobs, pacing
from ari_hpc.coordinator.run import Run, Stop
from ari_hpc.coordinator.tasks import DISMISSED, task_name
from ari_hpc.text import last_lines
from ari_scheduler.contract import (
    Job,
    NoAnswer,
    QueueFull,
    Refused,
    Request,
    SchedulerError,
    Task,
)

T = TypeVar("T")

WORKER = "ari_hpc.worker.task"
LOCAL_POLL_SECONDS = 0.5
SUBMIT_GAP_SECONDS = 0.5  # tasks that end together are replaced by one array
UNANSWERED_SECONDS = 120  # after which a job that sbatch never confirmed is taken not to exist
UNKNOWN_STATE_SECONDS = 900
MAX_FALSE_STARTS = 3
GOODBYE_SECONDS = 3


class Fleet:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.scheduler = jobs.scheduler_for(run.record.backend, run.paths)
        self.seats = Seats(run.paths)
        self._is_local = run.record.backend == "local"
        self._poll_seconds = LOCAL_POLL_SECONDS if self._is_local else run.settings.slurm.poll
        # One thread: a slow Slurm never stalls the search, and a cancel waits for a submission.
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._next_poll = self._next_submit = 0.0
        self._array_limit = run.record.provision.max_array_size or math.inf
        self._queue_room = math.inf
        self._unknown_since: dict[str, float] = {}
        self._false_starts = 0

    async def keep_seating(self) -> None:
        """Tasks say on disk that they have started or left, which spares Slurm the question."""
        self.seats.provide(pacing.seats(self.run.settings))
        while True:
            self._read_seats()
            await self.run.pause()

    async def keep_queueing(self) -> None:
        while True:
            if self.run.tasks.live and time.monotonic() >= self._next_poll:
                await self._poll()
            if time.monotonic() >= self._next_submit and (count := self._shortfall()) > 0:
                await self._submit(count)
            await self.run.pause()

    async def dismiss(self, *, gently: bool) -> None:
        """Ends every job of this run. Idle tasks get a moment to leave by themselves."""
        deadline = time.monotonic() + GOODBYE_SECONDS * gently
        while self.seats.holders() and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        own = [job for job in self.run.tasks.live_jobs if self._is_own(job)]
        try:
            await self._ask(lambda: self.scheduler.cancel(own))
        except SchedulerError as error:
            self.run.observer.say(
                f"Slurm could not cancel the tasks, which will leave unasked: {error}"
            )
        for task, number in self.seats.holders().items():
            self.seats.free(number, task)
        self._end(list(self.run.tasks.live), DISMISSED)

    def _is_own(self, job: Job) -> bool:
        return job.name.startswith(jobs.job_prefix(self.run.paths))

    async def _ask(self, call: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call)

    def _read_seats(self) -> None:
        tasks = self.run.tasks
        for name, number in self.seats.holders().items():
            task = tasks.all.get(name)
            if task and task.started_at is None and task.end_state != DISMISSED:
                self._false_starts = 0
                self.run.log(TaskStarted(task=name))
            elif name not in tasks.live:
                self.seats.free(number, name)
        if goodbyes := self.seats.goodbyes():
            self._end(goodbyes, "")
            for name in goodbyes:
                self.seats.forget_goodbye(name)

    def _end(self, names: list[str], state: str) -> None:
        if live := [name for name in names if name in self.run.tasks.live]:
            self.run.log(TasksEnded(tasks=live, state=state))

    def _shortfall(self) -> int:
        run = self.run
        open_work = len(run.tree.unfinished) - (0 if run.tree.budget_left else len(run.judging))
        if self._is_local and not run.tasks.all:
            open_work += run.tree.budget_left  # idle processes cost nothing, so all start at once
        wanted = pacing.tasks_wanted(run.state, run.settings, open_work, time.time())
        return int(min(wanted - len(run.tasks.live), self._array_limit, self._queue_room))

    async def _submit(self, count: int) -> None:
        run = self.run
        name = f"{jobs.job_prefix(run.paths)}{len(run.tasks.jobs) + 1}"
        limit = run.record.provision.max_task_seconds
        seconds = None if self._is_local else pacing.task_seconds(run.state, run.settings, limit)
        requested = TasksRequested(name=name, count=count, seconds=seconds)
        request = Request(
            name=name,
            module=WORKER,
            arguments=[str(run.paths.root), name, str(requested.at), str(seconds or math.inf)],
            count=count,
            resources=jobs.task_resources(run.settings, seconds),
            setup=jobs.setup_lines(run.settings),
        )
        run.log(requested)
        try:
            job = await self._ask(lambda: self.scheduler.submit(request))
        except NoAnswer:
            return  # the next polls look for it by its name
        except (QueueFull, Refused) as error:
            self._end([task_name(name, index) for index in range(count)], "REFUSED")
            if isinstance(error, Refused):
                fix = "Correct the `slurm` settings with `ari-hpc resume --set`."
                raise Stop("failed", f"The tasks were refused: {error}", fix) from None
            self._queue_room = max(count // 2, 1)
            self._next_submit = time.monotonic() + (self._poll_seconds if count == 1 else 0)
            return
        run.log(TasksQueued(name=name, job_id=job.id, cluster=job.cluster))
        self._queue_room *= 2
        self._next_submit = time.monotonic() + SUBMIT_GAP_SECONDS

    async def _poll(self) -> None:
        run, asked = self.run, self.run.tasks.live_jobs
        try:
            found = await self._ask(lambda: self.scheduler.tasks([*filter(self._is_own, asked)]))
        except SchedulerError:
            return  # no news is not bad news
        finally:
            self._next_poll = time.monotonic() + self._poll_seconds
        self._read_seats()
        seen = {task_name(task.job_name, task.index): task for task in found}
        for name, record in list(run.tasks.live.items()):
            task = seen.get(name)
            if task and run.tasks.jobs[task.job_name].id is None:
                run.log(TasksQueued(name=task.job_name, job_id=task.id.partition("_")[0]))
            if self._is_gone(name, task):
                self._end([name], task.state if task and task.state else "gone")
                if record.started_at is None and not (task and task.state == "COMPLETED"):
                    self._note_false_start(name)

    def _is_gone(self, name: str, task: Task | None) -> bool:
        if task is None:
            record = self.run.tasks.live[name]
            job = self.run.tasks.jobs[record.job_name]
            may_yet_appear = job.id is None and not self._is_local and self._is_own(job)
            return not may_yet_appear or time.time() - record.requested_at > UNANSWERED_SECONDS
        if task.phase == "unknown":
            since = self._unknown_since.setdefault(name, time.monotonic())
            return time.monotonic() - since > UNKNOWN_STATE_SECONDS
        self._unknown_since.pop(name, None)
        return task.phase == "ended"

    def _note_false_start(self, name: str) -> None:
        log, state = self.run.paths.log(name), self.run.tasks.all[name].end_state
        if state == "gone" and not log.exists():
            return
        self._false_starts += 1
        if self._false_starts >= MAX_FALSE_STARTS and not self.run.tasks.running:
            said = last_lines(log.read_text(errors="replace"), 5) if log.exists() else ""
            raise Stop(
                "failed",
                f"Tasks end before they start work ({state}).\n{said}".strip(),
                "The workspace and this install of ari-hpc must be on a file system that the "
                "compute nodes share.",
            )
