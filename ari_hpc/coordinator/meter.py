"""Watches what runs out by itself: the wall time, and the core-hours that the head job burns."""

import asyncio
import time

from ari_hpc.checkpoint.events import HeadCharged, SearchClosed
from ari_hpc.coordinator import budgets
from ari_hpc.coordinator.run import Run
from ari_scheduler.processes import seconds_since_start

WIND_DOWN_SECONDS = 10
LONGEST_ADVANCE_SECONDS = 300
WALL_MARGIN_SECONDS = 1


class Meter:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._paid_until = time.time() - seconds_since_start() - 1

    async def keep_within_wall_time(self) -> None:
        run = self.run
        while True:
            now = time.time()
            if budgets.wall_left(run.state, run.record, now) < WALL_MARGIN_SECONDS:
                raise run.conclusion("`budget.wall` is spent")
            if run.tree.is_searching and budgets.search_time_left(run.state, run.record, now) <= 0:
                run.log(SearchClosed(reason="`budget.wall` is spent"))
            await asyncio.sleep(1 if run.settings.budget.wall else WIND_DOWN_SECONDS / 4)

    async def keep_head_paid(self) -> None:
        while self.run.state.head_cpus:
            if self._paid_until < time.time() + WIND_DOWN_SECONDS:
                self._pay_for_head(time.time())
            await asyncio.sleep(WIND_DOWN_SECONDS / 4)

    def refund(self) -> None:
        unused = self._paid_until - time.time() - WIND_DOWN_SECONDS / 2
        if self.run.state.head_cpus and unused > 0:
            self.run.log(HeadCharged(core_seconds=-unused * self.run.state.head_cpus))

    def _pay_for_head(self, now: float) -> None:
        state, hours = self.run.state, self.run.settings.budget.core_hours
        advance = min(LONGEST_ADVANCE_SECONDS, 3600 * (hours or 1e9) / 100 / state.head_cpus)
        until = now + WIND_DOWN_SECONDS + max(advance, WIND_DOWN_SECONDS / 2)
        cost = (until - self._paid_until) * state.head_cpus
        # Long queue waits can burn what the tasks had set aside, so their use until then decides.
        if hours and state.core_seconds + cost + state.tasks.core_seconds_by(until) > 3600 * hours:
            stop = self.run.conclusion("`budget.core_hours` is spent")
            if stop.state == "finished" and self.run.settings.stages.until != "search":
                stop.fix = "`ari-hpc paper` writes the paper on this machine."
            raise stop
        self.run.log(HeadCharged(core_seconds=cost))
        self._paid_until = until
