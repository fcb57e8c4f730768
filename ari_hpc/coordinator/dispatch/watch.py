"""Polls the scheduler: finds dead tasks, learns why others wait, holds and releases them."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial

from ari_hpc.checkpoint.events import TasksQueued, TasksReleased, TasksWaiting
from ari_hpc.coordinator.dispatch import reasons
from ari_hpc.coordinator.dispatch.fleet import Fleet
from ari_hpc.coordinator.dispatch.seating import read_seats
from ari_hpc.coordinator.dispatch.turns import Turns
from ari_hpc.coordinator.run import Stop
from ari_hpc.coordinator.tasks import TaskRecord
from ari_hpc.text import log_tail
from ari_scheduler.contract import Action, SchedulerError, Task

LOCAL_POLL_SECONDS = 0.5
SOONEST_POLL_SECONDS = 1
UNANSWERED_SECONDS = 30  # after which a job that sbatch never confirmed is taken not to exist
UNKNOWN_STATE_SECONDS = 900
MAX_FALSE_STARTS = 3

_OWN_FAULT = ("FAILED", "OUT_OF_MEMORY", "TIMEOUT", "COMPLETED")


class Watch:
    def __init__(self, fleet: Fleet, turns: Turns) -> None:
        self.fleet, self.run, self.turns = fleet, fleet.run, turns
        self._polled_at = -float("inf")
        self._unknown_since: dict[str, float] = {}
        self._false_starts = 0
        self._may_have_held = True  # an earlier coordinator may have

    def is_due(self) -> bool:
        wait = SOONEST_POLL_SECONDS if self.fleet.has_news else self.run.settings.slurm.poll
        wait = max(wait, self.run.record.provision.fit.min_poll_seconds)
        waited = time.monotonic() - self._polled_at
        return bool(self.run.tasks.live) and waited >= (
            LOCAL_POLL_SECONDS if self.fleet.is_local else wait
        )

    async def poll(self) -> None:
        self.fleet.has_news = False
        with suppress(SchedulerError):  # no news is not bad news
            try:
                await self.fleet.look()
            finally:
                self._polled_at = time.monotonic()
            read_seats(self.fleet)
            await self._bury()
            self._note_waits()
            await self._act("cancel", self._strays())
            await self._hold_and_release()

    async def _act(self, action: Action, tasks: list[Task]) -> None:
        if tasks:
            await self.fleet.ask(lambda: self.fleet.scheduler.act(action, tasks))

    async def _bury(self) -> None:
        run, seen = self.run, self.fleet.seen
        gone = {}
        for name, record in list(run.tasks.live.items()):
            task = seen.get(name) if self.fleet.is_own(record.request.name) else None
            if task and run.tasks.jobs[task.job_name].id is None:
                run.log(TasksQueued(name=task.job_name, job_id=task.job_id))
            if state := self._end_state(name, record, task):
                gone[name] = state
        for name, task in await self._histories([name for name in gone if name not in seen]):
            seen[name], gone[name] = task, task.state
        for name, state in gone.items():
            self.fleet.end([name], state)
        self._count_false_starts(gone)

    async def _histories(self, names: list[str]) -> list[tuple[str, Task]]:
        """Of tasks that the queue has forgotten. An id is unique only within its cluster."""
        clusters: dict[str | None, dict[str, str]] = defaultdict(dict)
        for name in names:
            job_name, _, index = name.rpartition(".")
            if (job := self.run.tasks.jobs[job_name]).id:
                clusters[job.cluster][f"{job.id}_{index}"] = name
        return [
            (ids[task.id], task)
            for cluster, ids in clusters.items()
            for task in await self.fleet.ask(partial(self.fleet.scheduler.history, [*ids], cluster))
            if task.id in ids
        ]

    def _end_state(self, name: str, record: TaskRecord, task: Task | None) -> str | None:
        """None while it lives."""
        asked_at = self.fleet.seen_at
        if task is None:
            is_confirmed = self.run.tasks.jobs[record.request.name].id or self.fleet.is_local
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
        """Tasks that were given up, and that Slurm still has."""
        known = self.run.tasks.all
        return [
            task
            for name, task in self.fleet.seen.items()
            if self.fleet.is_own(task.job_name)
            and name in known
            and known[name].end_state
            and task.phase != "ended"
        ]

    def _note_waits(self) -> None:
        tasks = self.run.tasks
        queued = [
            task
            for name, task in self.fleet.seen.items()
            if name in tasks.live and task.phase == "queued"
        ]
        waiting = dict(Counter(task.reason for task in queued))
        if waiting != tasks.reasons:
            self.run.log(TasksWaiting(reasons=waiting))
        if (never := next(filter(reasons.never_clears, waiting), None)) and not tasks.running:
            raise Stop(
                "paused",
                f"Slurm will never start the tasks: {never}.",
                "`ari-hpc resume` reads Slurm's limits again; --set changes what is asked for.",
            )

    async def _hold_and_release(self) -> None:
        fleet, run = self.fleet, self.run
        if run.state.paused:
            self._may_have_held = True
            queued = (fleet.seen.get(name) for name in run.tasks.live)
            await self._act(
                "hold", [t for t in queued if t and t.phase == "queued" and not t.is_held]
            )
        elif self._may_have_held or run.record.provision.fit.user_quota:
            # Otherwise a hold is the user's own, and stays.
            if due := self.turns.due():
                run.log(TasksReleased())
                await self._act("release", due)
            self._may_have_held = False

    def _count_false_starts(self, gone: dict[str, str]) -> None:
        run = self.run
        if run.tasks.running:
            self._false_starts = 0
            return
        for name, state in gone.items():
            record, log = run.tasks.all[name], run.paths.log(name)
            has_crashed = state in _OWN_FAULT or (state == "gone" and log.exists())
            if record.started_at is None and has_crashed and not record.request.sub_job:
                self._false_starts += 1
            elif record.started_at:
                self._false_starts = 0
            if self._false_starts >= MAX_FALSE_STARTS:
                raise Stop(
                    "failed",
                    f"Tasks end before they start work, as {state}.\n{log_tail(log)}".strip(),
                    "`ari-hpc doctor` tries a compute node. The workspace and this install must be "
                    "on a file system that the compute nodes share.",
                )
