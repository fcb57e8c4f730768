"""Runs the stages after the search, within what is left of the run's tokens."""

import asyncio
import math
from collections.abc import AsyncIterator
from typing import get_args

from ari_hpc.checkpoint.events import PaperStage, Stage, StageFinished
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.coordinator.run import Run
from ari_hpc.llm.memo import Memo
from ari_hpc.llm.model import Model
from ari_hpc.llm.server import Server
from ari_hpc.memory.verification import write_verified_context
from ari_hpc.settings.schema import Role


class Models:
    """They share one allowance, and remember their answers."""

    def __init__(self, run: Run, server: Server) -> None:
        self.run, self.server, self.ledger = run, server, Ledger()
        self.allowance = (run.settings.budget.tokens or math.inf) - run.state.tokens.total
        self.memo = Memo(run.paths.calls, lambda tokens: run.log(tokens=tokens))

    def __call__(self, role: Role) -> Model:
        context = self.run.record.provision.context_tokens
        return Model(self.server, role, self.ledger, context, self.allowance, self.memo)


async def publish(run: Run, server: Server, last: Stage, *, writes_paper: bool = True) -> None:
    """Up to and with the stage `last`."""
    from ari_hpc.coordinator.grading import OrsStages
    from ari_hpc.paper.stages import PaperStages
    from ari_hpc.paper.study import Study

    write_verified_context(run.paths, run.tree)
    study = await asyncio.to_thread(Study.of, run.paths, run.record, run.tree)
    models = Models(run, server)

    async def stages() -> AsyncIterator[StageFinished]:
        if writes_paper:
            async for finished in PaperStages(study, models, run.observer.say).run():
                yield finished
        async for finished in OrsStages(run, study, models("judge")).stages():
            yield finished

    async for finished in stages():
        run.log(finished)
        # A paper that is up to date has no stages of its own to stop after.
        if finished.stage == last or (finished.stage == "paper" and last in get_args(PaperStage)):
            return
