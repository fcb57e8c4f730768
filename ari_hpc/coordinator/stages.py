"""Runs the stages after the search, within what is left of the run's budgets."""

import asyncio
import math
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, get_args

from ari_hpc.coordinator import budgets
from ari_hpc.coordinator.run import LiveRun
from ari_hpc.domain.events import PaperStage, Stage, StageFinished, TasksEnded
from ari_hpc.domain.report import Ledger
from ari_hpc.llm.model import Model, ResponseCache
from ari_hpc.llm.server import Server
from ari_hpc.memory.verification import write_verified_context
from ari_hpc.search import decisions
from ari_hpc.settings.schema import Role

if TYPE_CHECKING:
    from ari_hpc.ors.reproducer import Reproducer
    from ari_hpc.paper.study import Study


async def write_and_grade(
    run: LiveRun, server: Server, last: Stage, *, writes_paper: bool = True
) -> None:
    """Writes the paper, then reproduces and grades it. It stops after the stage `last`."""
    from ari_hpc.ors.grading import grading_stages
    from ari_hpc.paper.stages import PaperStages
    from ari_hpc.paper.study import Study

    write_verified_context(run.paths, run.tree)
    study = await asyncio.to_thread(Study.of, run.paths, run.record, run.tree)
    ledger, allowance = Ledger(), (run.settings.budget.tokens or math.inf) - run.state.tokens.total
    cache = ResponseCache(run.paths.calls, lambda tokens: run.commit(tokens=tokens))

    def model(role: Role) -> Model:
        return Model(server, role, ledger, run.record.context_tokens, allowance, cache)

    async def stages() -> AsyncIterator[StageFinished]:
        if writes_paper:
            async for finished in PaperStages(study, model, run.observer.say).run():
                yield finished
        reproducer = _reproducer(run, study)
        async for finished in grading_stages(study, run.state, model("judge"), reproducer):
            yield finished

    async for finished in stages():
        run.commit(finished)
        # An unchanged paper skips its later stages, so `last` may never come.
        if finished.stage == last or (finished.stage == "paper" and last in get_args(PaperStage)):
            return


def _reproducer(run: LiveRun, study: "Study") -> "Reproducer":
    """Returns one whose job is paid from the run's budgets."""
    from ari_hpc.ors.reproducer import Reproducer

    def charge(core_seconds: float, gpu_seconds: float) -> None:
        run.commit(TasksEnded(tasks=[], core_seconds=core_seconds, gpu_seconds=gpu_seconds))

    record, data = run.record, study.data
    measurements = 2 * len(data.best.searched[data.metric].repeats)
    is_head_job = record.backend == "slurm" and record.head == "job"
    return Reproducer(
        run.settings,
        record.policies,
        record.workspace,
        [*record.hidden, run.paths.root],
        run.observer.say,
        data=record.data,
        data_links=record.data_links,
        seconds=measurements * decisions.measure_seconds(run.tree, run.settings.measure),
        affordable_seconds=budgets.affordable_seconds(run.state, record, 1, is_last=True),
        charge=charge,
        job_names={"slurm": f"{run.paths.job_prefix}0"} if is_head_job else {},
    )
