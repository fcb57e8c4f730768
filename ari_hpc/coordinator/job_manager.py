"""The run's tasks on the scheduler: submits them, watches them, charges for them and ends them."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from ari_hpc.checkpoint.pool import WorkerSlots
from ari_hpc.checkpoint.state import DISMISSED, TaskRecord, task_name
from ari_hpc.cluster import jobs, pacing
from ari_hpc.coordinator.run import LiveRun, Stop
from ari_hpc.coordinator.throttle import QueueSnapshot, QuotaThrottle
from ari_hpc.domain.events import (
    TasksEnded,
    TasksQueued,
    TasksReleased,
    TasksRequested,
    TaskStarted,
    TasksWaiting,
)
from ari_hpc.logs import log, problems_in
from ari_scheduler.contract import (
    Action,
    NoAnswer,
    QueueFull,
    Refused,
    Scheduler,
    SchedulerError,
    Task,
)
from ari_scheduler.output import never_clears

T = TypeVar("T")

LOCAL_POLL_SECONDS = 0.5
SOONEST_POLL_SECONDS = 1
UNANSWERED_SECONDS = 30  # after which a job that sbatch never confirmed is taken not to exist
UNKNOWN_STATE_SECONDS = 900
LEAVING_SECONDS = 3  # that idle tasks get to leave by themselves, before they are cancelled
PROLOG_SECONDS = 10  # that Slurm may charge before a task's process starts
EXIT_SECONDS = 2  # from a task's last sign of life until Slurm stops charging
MAX_FALSE_STARTS = 3
CANCEL_TRIES = 3

_OWN_FAULT = ("FAILED", "OUT_OF_MEMORY", "TIMEOUT", "COMPLETED")


class JobManager:
    def __init__(self, run: LiveRun, scheduler: Scheduler | None = None) -> None:
        self.run, self.tasks, self.clock = run, run.tasks, run.clock
        self.scheduler = scheduler or jobs.scheduler_for(run.record, run.paths)
        self.is_local = run.record.backend == "local"
        self.queue = QueueSnapshot()
        self._slots, self._throttle = WorkerSlots(run.paths), QuotaThrottle(run)
        # One thread: a slow Slurm never stalls the search, and a cancel waits for a submission.
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._polled_at, self._polls_soon = -math.inf, False
        self._exits: dict[str, int] = {}  # how long the tasks that have just left have lived
        self._unknown_since: dict[str, float] = {}
        self._false_starts = 0
        self._may_have_held = True  # an earlier coordinator may have

    async def in_thread(self, call: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call)

    def room_in_quota(self) -> float:
        return self._throttle.room(self.queue)

    async def submit(self, count: int, seconds: float | None, sub_job: str | None = None) -> None:
        """Raises QueueFull or Refused. With no answer, the next polls look for the job by name."""
        run, name = self.run, f"{self.run.paths.job_prefix}{len(self.tasks.jobs) + 1}"
        granted = (task.cpus for task in self.queue.tasks.values() if run.owns(task.job_name))
        requested = TasksRequested(
            name=name,
            count=count,
            seconds=seconds,
            cpus=max([run.limits.task_cpus, *granted]),
            gpus=run.settings.slurm.gpu_count,
            sub_job=sub_job,
        )
        run.commit(requested)
        request = jobs.task_request(run.paths, run.record, requested)
        try:
            job = await self.in_thread(lambda: self.scheduler.submit(request))
            run.commit(TasksQueued(name=name, job_id=job.id, cluster=job.cluster))
        except (QueueFull, Refused) as error:
            log.warning("The scheduler refused %s: %s", name, error)
            names = [task_name(name, index) for index in range(count)]
            run.commit(TasksEnded(tasks=names, state="REFUSED"))
            raise
        except NoAnswer as error:
            log.warning("The scheduler did not confirm %s: %s", name, error)
            self.poll_soon()
        if request.held:
            self.poll_soon()

    def sync_worker_slots(self) -> None:
        """Keeps the worker slots, and learns from them which tasks have started and left."""
        self._slots.provide(pacing.worker_slots(self.run.settings))
        for name, number in self._slots.holders().items():
            task = self.tasks.all.get(name)
            if task and task.started_at is None and task.end_state != DISMISSED:
                self.run.commit(TaskStarted(task=name))
            elif name not in self.tasks.live:
                self._slots.free(number, name)
        self._read_exits()

    def poll_soon(self) -> None:
        self._polls_soon = True

    async def poll_if_due(self) -> None:
        """Finds the tasks that have died, learns why others wait, and holds or releases them."""
        if not self.tasks.live or self.clock.monotonic() - self._polled_at < self._poll_seconds():
            return
        self._polls_soon = False
        try:
            try:
                await self._read_queue()
            finally:
                self._polled_at = self.clock.monotonic()
            self.sync_worker_slots()
            await self._reap_dead_tasks()
            self._record_queue_reasons()
            await self._act("cancel", self._strays())
            await self._hold_and_release()
        except SchedulerError as error:  # the tasks may well be alive, so nothing is concluded
            log.warning("A poll of the scheduler failed: %s", error)

    async def dismiss(self, name: str) -> None:
        with suppress(SchedulerError):  # it is then cancelled as a stray
            await self._read_queue()
            await self._act("cancel", [*filter(None, [self.queue.tasks.get(name)])])
        self._record_end([name], DISMISSED)

    async def dismiss_all(self, *, gently: bool) -> None:
        deadline = self.clock.monotonic() + LEAVING_SECONDS
        while gently and self._slots.holders() and self.clock.monotonic() < deadline:
            await asyncio.sleep(0.02)
        await self.in_thread(lambda: None)  # a submission may be under way
        try:
            await self._cancel_all()
        finally:
            # Those that run leave once they have no slot, even if Slurm was not reached.
            for task, number in self._slots.holders().items():
                self._slots.free(number, task)
        self._read_exits(DISMISSED)
        self._record_end(list(self.tasks.live), DISMISSED)

    def _poll_seconds(self) -> float:
        if self.is_local:
            return LOCAL_POLL_SECONDS
        wanted = SOONEST_POLL_SECONDS if self._polls_soon else self.run.settings.slurm.poll
        return max(wanted, self.run.limits.min_poll_seconds)

    async def _read_queue(self) -> None:
        tasks, began = self.tasks, self.clock.now()
        # The latest job names the cluster, also when only tasks that were given up are left.
        names = {*(task.request.name for task in tasks.live.values()), *[*tasks.jobs][-1:]}
        own = [tasks.jobs[name] for name in names if self.run.owns(name)]
        found = await self.in_thread(lambda: self.scheduler.queue(own))
        self.queue = QueueSnapshot({task_name(t.job_name, t.index): t for t in found}, began)

    async def _act(self, action: Action, tasks: list[Task]) -> None:
        if tasks:
            await self.in_thread(lambda: self.scheduler.act(action, tasks))

    async def _cancel_all(self) -> None:
        """Goes by the queue and not by the journal, so that a task that was given up goes too."""
        for tries_left in reversed(range(CANCEL_TRIES)):
            try:
                await self._read_queue()
                live = (task for task in self.queue.tasks.values() if task.phase != "ended")
                await self._act("cancel", [task for task in live if self.run.owns(task.job_name)])
                return
            except SchedulerError:
                if not tries_left:
                    raise
                await asyncio.sleep(2)

    def _read_exits(self, state: str = "") -> None:
        self._exits = self._slots.exits()
        self._record_end(self._exits, state)
        for name, seconds in self._exits.items():
            self._slots.forget_exit(name, seconds)

    def _record_end(self, names: Iterable[str], state: str) -> None:
        """Charges the tasks for the time that they used, which frees the rest of their time."""
        ended = TasksEnded(tasks=[name for name in names if name in self.tasks.live], state=state)
        for name in ended.tasks:
            request, seen = self.tasks.live[name].request, self.queue.tasks.get(name)
            seconds = self._seconds_used(name)
            ended.core_seconds += seconds * max(request.cpus, seen.cpus if seen else 0)
            ended.gpu_seconds += seconds * request.gpus
        if ended.tasks:
            self.run.commit(ended)

    def _seconds_used(self, name: str) -> float:
        """This is never less than Slurm will count, although Slurm is not asked."""
        record, task, now = self.tasks.live[name], self.queue.tasks.get(name), self.clock.now()
        if task is None or task.elapsed is None:
            lived = self._exits.get(name, math.inf) + PROLOG_SECONDS
            return min(min(lived, now - record.request.at) + EXIT_SECONDS, record.limit)
        if task.phase == "ended":
            return task.elapsed
        since = now - self.queue.at
        if task.phase == "queued" and record.started_at is None and since < EXIT_SECONDS:
            return 0
        return min(task.elapsed + since + EXIT_SECONDS, max(record.limit, task.elapsed))

    async def _reap_dead_tasks(self) -> None:
        run, seen = self.run, self.queue.tasks
        gone = {}
        for name, record in list(self.tasks.live.items()):
            task = seen.get(name) if self.run.owns(record.request.name) else None
            if task and self.tasks.jobs[task.job_name].id is None:
                run.commit(TasksQueued(name=task.job_name, job_id=task.job_id))
            if state := self._end_state(name, record, task):
                gone[name] = state
        for name, task in await self._histories([name for name in gone if name not in seen]):
            seen[name], gone[name] = task, task.state
        for name, state in gone.items():
            self._record_end([name], state)
        self._count_false_starts(gone)

    async def _histories(self, names: list[str]) -> list[tuple[str, Task]]:
        """Looks up the tasks that the queue has forgotten. An id is unique only in its cluster."""
        clusters: dict[str | None, dict[str, str]] = defaultdict(dict)
        for name in names:
            job_name, _, index = name.rpartition(".")
            if (job := self.tasks.jobs[job_name]).id:
                clusters[job.cluster][f"{job.id}_{index}"] = name
        return [
            (ids[task.id], task)
            for cluster, ids in clusters.items()
            for task in await self.in_thread(partial(self.scheduler.history, [*ids], cluster))
            if task.id in ids
        ]

    def _end_state(self, name: str, record: TaskRecord, task: Task | None) -> str | None:
        """Returns None while the task lives."""
        asked_at = self.queue.at
        if task is None:
            is_confirmed = self.tasks.jobs[record.request.name].id or self.is_local
            age = asked_at - record.request.at
            return "gone" if age > (0 if is_confirmed else UNANSWERED_SECONDS) else None
        if task.phase == "unknown":
            since = self._unknown_since.setdefault(name, asked_at)
            return task.state if asked_at - since > UNKNOWN_STATE_SECONDS else None
        self._unknown_since.pop(name, None)
        if task.phase == "queued":
            # Where a site requeues it all the same, it is cancelled: only one party may retry.
            has_run = record.started_at is not None and record.started_at < asked_at
            return "REQUEUED" if has_run or "requeued" in task.reason else None
        return (task.state or "gone") if task.phase == "ended" else None

    def _strays(self) -> list[Task]:
        """Returns the tasks that were given up, and that Slurm still has."""
        known = self.tasks.all
        return [
            task
            for name, task in self.queue.tasks.items()
            if self.run.owns(task.job_name)
            and name in known
            and known[name].end_state
            and task.phase != "ended"
        ]

    def _record_queue_reasons(self) -> None:
        tasks = self.tasks
        queued = [
            task
            for name, task in self.queue.tasks.items()
            if name in tasks.live and task.phase == "queued"
        ]
        waiting = dict(Counter(task.reason for task in queued))
        if waiting != tasks.reasons:
            self.run.commit(TasksWaiting(reasons=waiting))
        if (never := next(filter(never_clears, waiting), None)) and not tasks.running:
            raise Stop(
                "paused",
                f"Slurm will never start the tasks: {never}.",
                "`ari-hpc resume` reads Slurm's limits again; --set changes what is asked for.",
            )

    async def _hold_and_release(self) -> None:
        run = self.run
        if run.state.paused:
            self._may_have_held = True
            queued = (self.queue.tasks.get(name) for name in self.tasks.live)
            await self._act(
                "hold", [t for t in queued if t and t.phase == "queued" and not t.is_held]
            )
        elif self._may_have_held or run.limits.user_quota:
            # Otherwise a hold is the user's own, and stays.
            if due := self._throttle.due(self.queue):
                run.commit(TasksReleased())
                await self._act("release", due)
            self._may_have_held = False

    def _count_false_starts(self, gone: dict[str, str]) -> None:
        """Stops the run when task after task crashes before it has taken a slot."""
        run = self.run
        if self.tasks.running:
            self._false_starts = 0
            return
        for name, state in gone.items():
            record, log_file = self.tasks.all[name], run.paths.log(name)
            has_crashed = state in _OWN_FAULT or (state == "gone" and log_file.exists())
            if record.started_at is None and has_crashed and not record.request.sub_job:
                self._false_starts += 1
            elif record.started_at:
                self._false_starts = 0
            if self._false_starts >= MAX_FALSE_STARTS:
                cause = f"Tasks end before they start work, as {state}.\n{problems_in(log_file)}"
                raise Stop(
                    "failed",
                    cause.strip(),
                    "`ari-hpc doctor` tries a compute node. The workspace and this install must be "
                    "on a file system that the compute nodes share.",
                )
