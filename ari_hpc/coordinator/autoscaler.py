"""Keeps as many tasks queued as the search can use and pay for."""

import math

from ari_hpc.cluster import pacing
from ari_hpc.coordinator import budgets
from ari_hpc.coordinator.job_manager import JobManager
from ari_hpc.coordinator.run import LiveRun, Stop
from ari_hpc.coordinator.sub_jobs import serve_sub_jobs
from ari_hpc.coordinator.tickets import TicketPublisher
from ari_hpc.domain.events import SearchClosed
from ari_hpc.search.node import PendingConfirmation
from ari_scheduler.contract import QueueFull, Refused

SUBMIT_GAP_SECONDS = 0.5  # tasks that end together are replaced by one array


class Autoscaler:
    def __init__(self, run: LiveRun, job_manager: JobManager, tickets: TicketPublisher) -> None:
        self.run, self.job_manager, self.tickets = run, job_manager, tickets
        self._next_submit = 0.0
        self._queue_room = math.inf  # learnt from refusals

    async def keep_tasks_queued(self) -> None:
        """The steps never overlap, so that no poll misses a submission that came before it."""
        while True:
            await self.job_manager.poll_if_due()
            await self._top_up()
            if self.run.settings.slurm.sub_jobs:
                await serve_sub_jobs(self.run, self.job_manager)
            await self.run.wait_for_event()

    async def _top_up(self) -> None:
        run = self.run
        if run.state.paused or run.clock.monotonic() < self._next_submit:
            return
        if (wanted := self._shortfall()) <= 0:
            return
        seconds = math.inf
        if not self.job_manager.is_local:
            seconds = pacing.task_seconds(run.state, run.settings, run.limits.max_task_seconds)
        count, seconds = budgets.shrink_to_fit(run.state, run.record, wanted, seconds)
        if count:
            await self._submit(count, seconds if seconds < math.inf else None)
        elif not run.tasks.live:
            self._give_up()

    def _shortfall(self) -> int:
        run, tree = self.run, self.run.tree
        more_will_follow = tree.budget_left and not tree.awaits_research
        unfinished = len(tree.unfinished) - (0 if more_will_follow else len(run.judging))
        if self.job_manager.is_local and not run.tasks.all:
            unfinished += tree.budget_left  # idle processes cost nothing, so all start at once
        wanted = pacing.tasks_wanted(run.state, run.settings, unfinished, run.clock.now())
        room = min(self._queue_room, self.job_manager.room_in_quota())
        return int(
            min(wanted - len(run.tasks.workers), run.limits.max_array_size or math.inf, room)
        )

    async def _submit(self, count: int, seconds: float | None) -> None:
        try:
            await self.job_manager.submit(count, seconds)
        except Refused as error:
            fix = "Correct the `slurm` settings with `ari-hpc resume --set`."
            raise Stop("failed", f"The tasks were refused: {error}", fix) from None
        except QueueFull:  # half as many are tried at once; if not even one fits, it waits
            self._queue_room = max(count // 2, 1)
            delay = self.run.settings.slurm.poll if count == 1 else 0
        else:
            self._queue_room *= 2
            delay = SUBMIT_GAP_SECONDS
        self._next_submit = self.run.clock.monotonic() + delay

    def _give_up(self) -> None:
        """No task can be paid for, and none is left that could give time back."""
        run = self.run
        if run.tree.is_searching:
            is_gpu = run.settings.budget.gpu_hours and run.settings.slurm.gpus
            spent = "the budget of core-hours or GPU-hours" if is_gpu else "`budget.core_hours`"
            run.commit(SearchClosed(reason=f"{spent} is spent"))
        for work in list(run.tree.unfinished.values()):
            if isinstance(work, PendingConfirmation) and not work.task:
                self.tickets.withdraw(work)
