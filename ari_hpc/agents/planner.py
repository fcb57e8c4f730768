"""Asks for the directions of a node's next children."""

from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from pydantic import BaseModel, Field

from ari_hpc.checkpoint.folders import Entry
from ari_hpc.domain.events import NodePlanned
from ari_hpc.domain.research import Claim, Idea
from ari_hpc.llm import prompts
from ari_hpc.llm.faults import UNUSABLE
from ari_hpc.llm.model import Model, structured_list
from ari_hpc.llm.prompts import excerpt
from ari_hpc.llm.reply import Json
from ari_hpc.search.node import LABELS, Node, label_for
from ari_hpc.settings.experiment import Experiment

MAX_AT_ONCE = 8
MAX_SIBLINGS_SHOWN = 24
SHOWN_CHARACTERS = 24_000

_PLAIN_DIRECTION = "Find the change that is most likely to advance the goal, and make it."
_PLAIN_DEBUG = "Find out why these files failed, and fix that."


class Proposal(BaseModel):
    label: str = Field("other", json_schema_extra={"enum": list(LABELS)})
    direction: str = Field(min_length=1)


@dataclass(frozen=True)
class PlanningContext:
    parent: Node
    work: Path  # the parent's files
    sources: list[Entry]  # among those
    planned: list[Node]  # the children that have a direction
    unplanned: list[Node]  # one batch
    left_to_others: int  # proposals that other calls are making at the same time
    hints: list[str]  # the user's
    idea: Idea | None  # that the batch pursues
    uncovered: list[Claim]


def next_batches(unplanned: list[Node], planned: int) -> list[list[Node]]:
    """Children that are asked for in one call, or after their siblings, do not repeat them.

    The calls at once double from round to round, or a wide search's drafts would take hours.
    """
    terms = attrgetter("required_label", "idea", "inherited")
    alike = [node for node in unplanned if terms(node) == terms(unplanned[0])]
    starts = range(0, len(alike), MAX_AT_ONCE)[: max(planned // MAX_AT_ONCE, 1)]
    return [alike[start : start + MAX_AT_ONCE] for start in starts]


async def plan(model: Model, experiment: Experiment, context: PlanningContext) -> list[NodePlanned]:
    """Returns a direction for at least one of the unplanned children."""
    children, label = context.unplanned, context.unplanned[0].required_label
    told = f"{experiment.text} {experiment.run} {context.parent.direction}"

    def prompt(room: int) -> list[Json]:
        return prompts.messages(
            "planner",
            experiment=experiment,
            parent=context.parent,
            siblings=context.planned[-MAX_SIBLINGS_SHOWN:],
            files=excerpt(
                context.work, context.sources, min(room, SHOWN_CHARACTERS), told, whole=False
            ),
            left_to_others=context.left_to_others,
            hints=context.hints,
            idea=context.idea,
            is_idea_tried=any(n.result and n.idea == children[0].idea for n in context.planned),
            uncovered=context.uncovered,
            inherited=children[0].inherited,
            count=len(children),
            label=label,
        )

    try:
        answers = await structured_list(model, "Plan", Proposal, len(children), prompt, "proposals")
        proposals = [*filter(None, answers)]
    except UNUSABLE:
        proposals = []
    if not proposals:
        direction = _PLAIN_DEBUG if label == "debug" else _PLAIN_DIRECTION
        proposals = [Proposal(label=label or "improve", direction=direction)] * len(children)
    return [
        NodePlanned(
            id=child.id,
            label=label or label_for(proposal.label),
            raw_label=proposal.label,
            direction=proposal.direction.strip(),
        )
        for child, proposal in zip(children, proposals, strict=False)
    ]
