"""Runs the stages after the search, within what is left of the run's tokens."""

import asyncio
import math

from ari_hpc.checkpoint.events import Stage
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.coordinator.run import Run
from ari_hpc.llm.memo import Memo
from ari_hpc.llm.model import Model
from ari_hpc.llm.server import Server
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


async def write_paper(run: Run, server: Server, last: Stage = "paper") -> None:
    from ari_hpc.paper.stages import PaperStages
    from ari_hpc.paper.study import Study

    study = await asyncio.to_thread(Study.of, run.paths, run.record, run.tree)
    async for finished in PaperStages(study, Models(run, server), run.observer.say).run():
        run.log(finished)
        if finished.stage == last != "paper":
            return
