"""The judge, which scores a node from the goal, its diff and its measurements."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field

from ari_hpc.checkpoint.report import SCORE, NodeReport
from ari_hpc.llm import prompts
from ari_hpc.llm.faults import BadReply, ContextOverflow, RequestRefused
from ari_hpc.llm.model import Model, Prompt
from ari_hpc.llm.reply import Json
from ari_hpc.search.composites import composite
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.schema import AXES, Evaluator

CONCERN_BELOW = 0.4
HINT_BELOW = 0.7
SECOND_OPINIONS = 2
MAX_DIFF_CHARACTERS = 24_000

_ADVICE = {
    "measurement_validity": "make sure that the numbers measure what the goal asks for",
    "comparative_rigor": "compare with a fair baseline under the same conditions",
    "novelty": "try something further from the standard approach",
    "reproducibility": "fix seeds and settings, so that a second run gives the same result",
    "clarity_of_contribution": "isolate one change, so that its effect can be seen",
}

# Whole numbers, because a grammar can hold a small model to a range of those.
Mark = Annotated[float, Field(ge=0, le=10, json_schema_extra={"type": "integer"})]


class Verdict(BaseModel):
    reason: str = ""
    measurement_validity: Mark
    comparative_rigor: Mark
    novelty: Mark
    reproducibility: Mark
    clarity_of_contribution: Mark
    hard_coded: bool = False


@dataclass(frozen=True)
class LLMEvaluator:
    model: Model
    experiment: Experiment
    settings: Evaluator

    async def judge(self, report: NodeReport, diff: str, before: dict[str, float]) -> None:
        """Writes the verdict into `report`. With no usable verdict the node is left unscored."""

        def prompt(room: int) -> list[Json]:
            return prompts.messages(
                "judge",
                experiment=self.experiment,
                report=report,
                before=before,
                diff=diff,
                room=min(room, MAX_DIFF_CHARACTERS),
            )

        try:
            verdict = await self.model.fill(Verdict, prompt)
            is_disqualified = bool(report.parent_id) and await self._stands_by(verdict, prompt)
        except (BadReply, RequestRefused, ContextOverflow) as error:
            report.evaluator_reason = f"Not scored. {error.cause}"
            return
        axes = {axis: getattr(verdict, axis) / 10 for axis in AXES}
        weights = {str(axis): weight for axis, weight in self.settings.weights.items()}
        report.axis_scores, report.evaluator_reason = dict(axes.items()), verdict.reason
        report.metrics[SCORE] = composite(self.settings.composite, report.axis_scores, weights)
        report.concerns = [_remark(axis) for axis in AXES if axes[axis] < CONCERN_BELOW]
        report.next_steps_hints = [
            _remark(axis) for axis in AXES if CONCERN_BELOW <= axes[axis] < HINT_BELOW
        ]
        if is_disqualified:
            report.fail(
                "disqualified", f"The judge found that it games the measurement: {verdict.reason}"
            )

    async def _stands_by(self, verdict: Verdict, prompt: Prompt) -> bool:
        """A weak judge accuses at random, and an accusation throws a measured result away."""
        for _ in range(SECOND_OPINIONS):
            if verdict.hard_coded:
                verdict = await self.model.fill(Verdict, prompt)
        return verdict.hard_coded


def _remark(axis: str) -> str:
    return f"{axis}: {_ADVICE[axis]}"
