"""The judge, which scores a node from the goal, its diff and its measurements."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import BaseModel, Field, create_model

from ari_hpc.checkpoint.ideas import Idea
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.report import SCORE, NodeReport
from ari_hpc.llm import prompts
from ari_hpc.llm.faults import UNUSABLE
from ari_hpc.llm.forms import Mark
from ari_hpc.llm.model import Model, Prompt
from ari_hpc.llm.reply import Json
from ari_hpc.science.axes import plan_axes, venue_axes
from ari_hpc.search.composites import composite

CONCERN_BELOW = 0.4
HINT_BELOW = 0.7
SECOND_OPINIONS = 2
MAX_DIFF_CHARACTERS = 24_000


@dataclass(frozen=True)
class LLMEvaluator:
    model: Model
    record: RunRecord
    idea: Idea | None

    async def judge(self, report: NodeReport, diff: str, before: dict[str, float]) -> None:
        """Writes the verdict into `report`. With no usable verdict the node is left unscored."""
        fixed = venue_axes(self.record.venue)
        planned = dict(plan_axes(self.idea.experiment_plan)) if self.idea else {}
        axes, settings = fixed | planned, self.record.settings.evaluator
        form = _verdict_form(tuple(axes))

        def prompt(room: int) -> list[Json]:
            return prompts.messages(
                "judge",
                experiment=self.record.experiment,
                axes=fixed,
                planned=planned,
                report=report,
                before=before,
                diff=diff,
                room=min(room, MAX_DIFF_CHARACTERS),
            )

        try:
            verdict = dict(await self.model.fill(form, prompt))
            is_accused = report.parent_id and verdict["hard_coded"]
            is_disqualified = is_accused and await self._stands_by_it(form, prompt)
        except UNUSABLE as error:
            report.evaluator_reason = f"Not scored. {error.cause}"
            return
        scores = {name: verdict[f"mark_{number}"] / 10 for number, name in enumerate(axes)}
        remarks = {f"{name}: {axes[name].advice}": score for name, score in scores.items()}
        report.axis_scores, report.evaluator_reason = scores, verdict["reason"]
        report.metrics[SCORE] = composite(settings.composite, scores, settings.weights)
        report.concerns = [text for text, score in remarks.items() if score < CONCERN_BELOW]
        report.next_steps_hints = [t for t, s in remarks.items() if CONCERN_BELOW <= s < HINT_BELOW]
        if is_disqualified:
            cause = f"The judge found that it games the measurement: {verdict['reason']}"
            report.fail("disqualified", cause)

    async def _stands_by_it(self, form: type[BaseModel], prompt: Prompt) -> bool:
        """A weak judge accuses at random, and an accusation throws a measured result away."""
        for _ in range(SECOND_OPINIONS):
            if not dict(await self.model.fill(form, prompt))["hard_coded"]:
                return False
        return True


@cache
def _verdict_form(axes: tuple[str, ...]) -> type[BaseModel]:
    """By aliases, since a venue may name a dimension `copy` or `schema`."""
    marks: dict[str, Any] = {f"mark_{n}": (Mark, Field(alias=name)) for n, name in enumerate(axes)}
    return create_model("Verdict", reason=(str, ""), **marks, hard_coded=(bool, False))
