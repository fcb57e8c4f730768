"""The judge, which scores a node from the goal, its diff and its measurements."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import BaseModel, Field, create_model

from ari_hpc.agents.axes import composite, plan_axes, venue_axes
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.sources import FileDiff
from ari_hpc.domain.report import SCORE, NodeReport
from ari_hpc.domain.research import Idea
from ari_hpc.llm import prompts
from ari_hpc.llm.faults import UNUSABLE
from ari_hpc.llm.model import Mark, Model, Prompt
from ari_hpc.llm.reply import Json
from ari_hpc.text import cut_middle

MOST_DATA_CHARACTERS = 8000
SHORTEST_PART = 200

CONCERN_BELOW = 0.4
HINT_BELOW = 0.7
SECOND_OPINIONS = 2
ROOT_CHARACTERS = 24_000  # of the starting files, which are the user's and hide no trick

_ACCUSATIONS = {
    "hard_coded": "games the measurement",
    "violates_rules": "breaks the goal's rules",
    "changes_measurement": "changes what is measured, or how",
}


@dataclass(frozen=True)
class ShownChanges:
    names: str
    diff: str


def shown_changes(diffs: Sequence[FileDiff], room: int) -> ShownChanges:
    code, data = ([each for each in diffs if each.is_code == kind] for kind in (True, False))
    names = cut_middle(
        "\n".join(f"{each.change} {each.name}" for each in (*code, *data)), room // 2
    )
    code_text = _fitted(code, room - len(names))
    left = room - len(names) - len(code_text)
    # Where no code has changed, the data is the node's work.
    most = MOST_DATA_CHARACTERS if code else 3 * MOST_DATA_CHARACTERS
    return ShownChanges(names, code_text + _fitted(data, min(left, most)))


def _fitted(diffs: Sequence[FileDiff], room: int) -> str:
    """Each gets an equal share of the room, and what the short ones leave goes to the long ones."""
    texts = {}
    for done, each in enumerate(sorted(diffs, key=lambda each: len(each.text))):
        share = max(room // (len(diffs) - done), SHORTEST_PART)
        if min(share, len(each.text)) <= room:
            texts[each.name] = cut_middle(each.text, share)
            room -= len(texts[each.name])
    return "".join(texts.get(each.name, "") for each in diffs)


@dataclass(frozen=True)
class LLMEvaluator:
    """The judge. It is not the experiment's evaluator, which is a program of the user's."""

    model: Model
    record: RunRecord
    idea: Idea | None

    async def judge(
        self, report: NodeReport, diffs: Sequence[FileDiff], before: dict[str, float]
    ) -> None:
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
                changes=shown_changes(
                    diffs, room if report.parent_id else min(room, ROOT_CHARACTERS)
                ),
            )

        try:
            verdict = dict(await self.model.structured_output(form, prompt))
        except UNUSABLE as error:
            report.evaluator_reason = f"Not scored. {error.cause}"
            return
        scores = {name: verdict[f"mark_{number}"] / 10 for number, name in enumerate(axes)}
        remarks = {f"{name}: {axes[name].advice}": score for name, score in scores.items()}
        report.axis_scores, report.evaluator_reason = scores, verdict["reason"]
        report.metrics[SCORE] = composite(settings.composite, scores, settings.weights)
        report.concerns = [text for text, score in remarks.items() if score < CONCERN_BELOW]
        report.next_steps_hints = [t for t, s in remarks.items() if CONCERN_BELOW <= s < HINT_BELOW]
        accusations = await self._upheld(verdict, form, prompt) if report.parent_id else []
        if "changes_measurement" in accusations and not self.record.experiment.metric:
            # An open study may measure what it likes, but then not beside the baseline.
            accusations.remove("changes_measurement")
            report.changes_measurement = True
        if accusations:
            what = " and ".join(_ACCUSATIONS[name] for name in accusations)
            report.fail("disqualified", f"The judge found that it {what}: {verdict['reason']}")

    async def _upheld(
        self, verdict: dict[str, Any], form: type[BaseModel], prompt: Prompt
    ) -> list[str]:
        """A weak judge accuses at random, so it is asked again. If it cannot be, they stand."""
        accusations = [name for name in _ACCUSATIONS if verdict[name]]
        with suppress(*UNUSABLE):
            for _ in range(SECOND_OPINIONS):
                if accusations:
                    again = dict(await self.model.structured_output(form, prompt))
                    accusations = [name for name in accusations if again[name]]
        return accusations


@cache
def _verdict_form(axes: tuple[str, ...]) -> type[BaseModel]:
    """The fields go by aliases, since a venue may name a dimension `copy` or `schema`."""
    marks: dict[str, Any] = {f"mark_{n}": (Mark, Field(alias=name)) for n, name in enumerate(axes)}
    flags: dict[str, Any] = dict.fromkeys(_ACCUSATIONS, (bool, False))
    return create_model("Verdict", reason=(str, ""), **marks, **flags)
