"""The real coordinator and the real tasks' loops, on real files, in simulated time.

Simulated are the clock, the scheduler, the model, and what a node does with its time.
"""

import asyncio
import contextvars
import os
import random
import selectors
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.journal import Journal
from ari_hpc.checkpoint.lease import holding, latest_lease
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.pool import NodeTicket, Pool, WorkerSlots
from ari_hpc.checkpoint.reader import read_run
from ari_hpc.checkpoint.record import ClusterLimits, ResolvedEnvironment, RunRecord, read_record
from ari_hpc.clock import Clock
from ari_hpc.cluster import pacing
from ari_hpc.coordinator import loop as coordinator
from ari_hpc.domain.report import Confirmation, Contender, NodeReport, Repeat
from ari_hpc.llm.reply import parse_reply
from ari_hpc.llm.server import Dialect
from ari_hpc.settings.layers import Layer, resolve
from ari_hpc.worker import task as worker
from ari_hpc.worker.context import WorkerContext
from ari_scheduler.contract import Job, Task
from tests.support.scripted_model import Request
from tests.support.trees import EXPERIMENT

EPOCH = 1.8e9
_WRITES = {"os.rename", "os.remove", "os.link", "os.mkdir", "os.rmdir", "os.utime", "os.truncate"}
_LIFE = contextvars.ContextVar("life", default=None)


class Crash(BaseException):
    pass


@dataclass
class Life:
    """Of one process. Once it has crashed it can write nothing, as if killed."""

    writes_left: float
    writes: int = 0

    def write(self):
        self.writes += 1
        if self.writes > self.writes_left:
            raise Crash


def _note_write():
    if life := _LIFE.get():
        life.write()


def _audit(event, arguments):
    if event in _WRITES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        _note_write()


sys.addaudithook(_audit)


class SimulatedLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.now = 0.0
        loop = self

        class Skipping(selectors.DefaultSelector):
            def select(self, timeout=None):
                loop.now += timeout + 1e-6
                return []

        super().__init__(Skipping())

    def time(self):
        return self.now

    def run_in_executor(self, executor, function, *arguments):
        async def call():
            return function(*arguments)

        return self.create_task(call())

    def add_signal_handler(self, *_):
        pass


class SimulatedClock(Clock):
    """Everyone looks at the disk less often than in earnest, or days would take minutes."""

    def __init__(self, loop):
        self.monotonic = loop.time

    def now(self):
        return EPOCH + self.monotonic()

    def poll_seconds(self, quiet_for):
        return max(super().poll_seconds(quiet_for), min(quiet_for, 20), 0.5)

    async def sleep_between_checks(self, seconds):
        await asyncio.sleep(60 * seconds)


@dataclass
class SimulatedTask:
    job: Job
    index: int
    limit: float
    began: float | None = None
    ended: float | None = None
    state: str = "PENDING"
    is_held: bool = False
    life: Life = field(default_factory=lambda: Life(float("inf")))
    running: asyncio.Task | None = None

    def kill(self):
        """With no chance to tidy up."""
        self.life.writes_left = 0
        self.running.cancel()


class Simulation:
    """`queue_wait` and `node_seconds` are given a seeded random generator."""

    def __init__(self, folder, monkeypatch, model, queue_wait, node_seconds, fit=None, **settings):
        self.loop, self.model = SimulatedLoop(), model
        self.clock = SimulatedClock(self.loop)
        self.draw = random.Random(1)
        self.queue_wait, self.node_seconds = queue_wait, node_seconds
        self.tasks, self.finished, self.spans = [], Counter(), []
        self.found_pool_empty = self.queries = self.out_of_time = 0
        self.paths = PathManager(folder)
        self.paths.make_folders()
        given = {key.replace("__", "."): value for key, value in settings.items()}
        given["stages.until"] = "search"
        record = RunRecord(
            **dict.fromkeys(["policies", "hidden", "pinned"], ()),
            created_at="",
            versions={},
            backend="slurm",
            head="here",
            experiment=EXPERIMENT,
            data=None,
            workspace=folder,
            settings=resolve([Layer("the test", given)]).settings,
            provision=ResolvedEnvironment(
                runtime="none", context_tokens=8000, fit=fit or ClusterLimits()
            ),
        )
        atomic.write_model(self.paths.run_record, record)
        self.settings = record.settings.llm
        self._count_writes(monkeypatch)

    def run(self, crash_after=float("inf"), alongside=None, absence=None):
        """Until the run stops. Returns how many writes its first coordinator made."""

        async def coordinate(life):
            _LIFE.set(life)
            with holding(self.paths) as lease:
                self.stop = await coordinator.coordinate(
                    lease, self, clock=self.clock, scheduler=self, server=self
                )

        async def main():
            first, side = Life(crash_after), alongside and self.loop.create_task(alongside())
            try:
                await self.loop.create_task(coordinate(first))
            except* Crash:
                if lease := latest_lease(self.paths):
                    os.truncate(lease.file, 0)  # its process would be gone
                await asyncio.sleep(absence or self.draw.choice([0, 1, 100]))
                await self.loop.create_task(coordinate(Life(float("inf"))))
            await asyncio.sleep(60)
            await (side or asyncio.sleep(0))
            return first.writes

        return self.loop.run_until_complete(main())

    @property
    def state(self):
        return read_run(self.paths).state

    @property
    def granted_seconds(self):
        return sum(task.ended - task.began for task in self.tasks if task.began is not None)

    # The observer

    def say(self, text):
        pass

    def on_event(self, event, state):
        self.live_state = state

    # The scheduler

    def submit(self, request):
        _note_write()
        assert request.name not in {task.job.name for task in self.tasks}, "submitted twice"
        job = Job(request.name, str(len(self.tasks) + 1))
        for index in range(request.count):
            task = SimulatedTask(job, index, request.resources.seconds, is_held=request.held)
            task.running = self.loop.create_task(self._live(task, request))
            self.tasks.append(task)
        _note_write()
        return job

    def queue(self, jobs):
        self.queries += 1
        now, phases = (
            self.loop.now,
            {"PENDING": "queued", "RUNNING": "running", "NAPPING": "unknown"},
        )
        return [
            Task(
                *(task.job.name, task.index, f"{task.job.id}_{task.index}"),
                *(phases.get(task.state, "ended"), task.state),
                reason="JobHeldUser" if task.is_held else "",
                elapsed=round((task.ended or now) - task.began + 0.5) if task.began else 0,
            )
            for task in self.tasks
            if task.ended is None or now - task.ended < 300
        ]

    def act(self, action, tasks):
        _note_write()
        ids = {task.id for task in tasks}
        for task in self.tasks:
            if f"{task.job.id}_{task.index}" in ids:
                task.is_held = action == "hold"
                if action == "cancel":
                    task.state, task.ended = "CANCELLED", self.loop.now
                    task.running.cancel()

    def history(self, ids, cluster=None):
        return []

    async def _live(self, task, request):
        _LIFE.set(task.life)
        with suppress(Crash):
            await self._wait_and_serve(task, request)

    async def _wait_and_serve(self, task, request):
        await asyncio.sleep(self.queue_wait(self.draw))
        while task.is_held:
            await asyncio.sleep(30)
        task.state, task.began = "RUNNING", self.loop.now
        has_work_to_come = self.live_state.tree.budget_left > 0
        self.found_pool_empty += has_work_to_come and not Pool(self.paths).offers()
        name, seconds = f"{task.job.name}.{task.index}", pacing.usable_seconds(task.limit)
        context = WorkerContext(
            self.paths, read_record(self.paths), *[None] * 3, seconds, self.clock
        )
        with suppress(asyncio.CancelledError):
            await worker.WorkerTask(
                context, name, float(request.arguments[2]), self._run_ticket
            ).serve()
            task.state, task.ended = "COMPLETED", self.loop.now
        WorkerSlots(self.paths).record_exit(name, self.loop.now - task.began)

    # What tasks and the model do

    async def _run_ticket(self, context, ticket, claim, ledger):
        folder = self.paths.attempt(claim.name)
        if isinstance(ticket, NodeTicket):
            await self._work_on_node(context, ticket.brief, folder)
        else:
            await self._confirm(ticket, folder)

    async def _work_on_node(self, context, brief, folder):
        began = self.clock.now()
        seconds = self.node_seconds(self.draw) if brief.parent_id else 10
        self.out_of_time += seconds > context.seconds
        await asyncio.sleep(min(seconds, context.seconds - 1))
        self.finished[brief.node_id] += 1
        self.spans.append((began, self.clock.now()))
        started_at, completed_at = (
            datetime.fromtimestamp(t, UTC).isoformat() for t in self.spans[-1]
        )
        values = {"m": brief.depth + self.draw.random()}
        report = NodeReport(
            **dict(brief),
            status="success",
            metrics=values,
            repeats=[Repeat(seed=1, seconds=1, values=values)],
            started_at=started_at,
            completed_at=completed_at,
            outputs=[],
        )
        folder.work.mkdir()
        self.leave_report(folder.report, report)

    def leave_report(self, file, report):
        atomic.write_model(file, report)

    async def _confirm(self, ticket, folder):
        await asyncio.sleep(20)
        contenders = [Contender(node_id=name) for name in ticket.ancestors]
        found = Confirmation(hostname="", contenders=contenders, winner=contenders[0].node_id)
        atomic.write_model(folder.confirmation, found)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    async def complete(self, question):
        await asyncio.sleep(5)
        request = Request(Dialect({}, None).request(question), question.purpose)
        return parse_reply(self.model.answer(request), request)

    def _count_writes(self, monkeypatch):
        """The audit hook sees every other write, but not those to a file that is open."""
        append = Journal.append
        monkeypatch.setattr(os, "fsync", lambda _: _note_write())
        monkeypatch.setattr(Journal, "append", lambda *given: (_note_write(), append(*given)))
