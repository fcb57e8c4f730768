"""Keeps as many tasks queued as the search can use and pay for."""

import math
import time

from ari_hpc.checkpoint.events import SearchClosed
from ari_hpc.coordinator import budgets, pacing
from ari_hpc.coordinator.dispatch.fleet import Fleet
from ari_hpc.coordinator.dispatch.turns import Turns
from ari_hpc.coordinator.offers import Offers
from ari_hpc.coordinator.run import Stop
from ari_hpc.search.node import Recheck
from ari_scheduler.contract import QueueFull, Refused

SUBMIT_GAP_SECONDS = 0.5  # tasks that end together are replaced by one array


class Staffing:
    def __init__(self, fleet: Fleet, turns: Turns, offers: Offers) -> None:
        self.fleet, self.run, self.turns, self.offers = fleet, fleet.run, turns, offers
        self._next_submit = 0.0
        self._queue_room = math.inf  # learnt from refusals

    async def top_up(self) -> None:
        run = self.run
        if run.state.paused or time.monotonic() < self._next_submit:
            return
        if (wanted := self._shortfall()) <= 0:
            return
        limit = run.record.provision.fit.max_task_seconds
        seconds = (
            math.inf if self.fleet.is_local else pacing.task_seconds(run.state, run.settings, limit)
        )
        count, seconds = budgets.shrink_to_fit(run.state, run.record, wanted, seconds)
        if count:
            await self._submit(count, seconds if seconds < math.inf else None)
        elif not run.tasks.live:
            self._give_up()

    def _shortfall(self) -> int:
        run, fit = self.run, self.run.record.provision.fit
        more_will_follow = run.tree.budget_left and not run.tree.awaits_research
        open_work = len(run.tree.unfinished) - (0 if more_will_follow else len(run.judging))
        if self.fleet.is_local and not run.tasks.all:
            open_work += run.tree.budget_left  # idle processes cost nothing, so all start at once
        wanted = pacing.tasks_wanted(run.state, run.settings, open_work, time.time())
        most = min(fit.max_array_size or math.inf, self._queue_room, self.turns.room())
        return int(min(wanted - len(run.tasks.workers), most))

    async def _submit(self, count: int, seconds: float | None) -> None:
        try:
            await self.fleet.submit(count, seconds)
        except Refused as error:
            fix = "Correct the `slurm` settings with `ari-hpc resume --set`."
            raise Stop("failed", f"The tasks were refused: {error}", fix) from None
        except QueueFull:
            self._queue_room = max(count // 2, 1)
            self._next_submit = time.monotonic() + self.run.settings.slurm.poll * (count == 1)
        else:
            self._queue_room *= 2
            self._next_submit = time.monotonic() + SUBMIT_GAP_SECONDS

    def _give_up(self) -> None:
        """No task can be paid for, and none is left that could give time back."""
        run = self.run
        if run.tree.is_searching:
            is_gpu = run.settings.budget.gpu_hours and run.settings.slurm.gpus
            spent = "the budget of core-hours or GPU-hours" if is_gpu else "`budget.core_hours`"
            run.log(SearchClosed(reason=f"{spent} is spent"))
        for work in list(run.tree.unfinished.values()):
            if isinstance(work, Recheck) and not work.task:
                self.offers.withdraw(work)
