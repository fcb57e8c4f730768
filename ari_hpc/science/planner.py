"""Asks for the directions of a node's next children."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field, create_model

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.events import NodePlanned
from ari_hpc.checkpoint.excerpt import excerpt
from ari_hpc.llm import prompts
from ari_hpc.llm.faults import BadReply, ContextOverflow, RequestRefused
from ari_hpc.llm.model import Model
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
class Family:
    parent: Node
    work: Path  # the parent's files
    planned: list[Node]  # the children that have a direction
    unplanned: list[Node]  # one batch
    hints: list[str]  # the user's


def next_batch(unplanned: list[Node]) -> list[Node]:
    """Children that can be planned in one call. Asked for together, they do not repeat."""
    label = unplanned[0].required_label
    return [node for node in unplanned if node.required_label == label][:MAX_AT_ONCE]


async def plan(model: Model, experiment: Experiment, family: Family) -> list[NodePlanned]:
    """For at least one of the unplanned children."""
    children, label = family.unplanned, family.unplanned[0].required_label
    told = f"{experiment.text} {experiment.run} {family.parent.direction}"
    entries = folders.walk_if_there(family.work)

    def prompt(room: int) -> list[Json]:
        return prompts.messages(
            "planner",
            experiment=experiment,
            parent=family.parent,
            siblings=family.planned[-MAX_SIBLINGS_SHOWN:],
            files=excerpt(family.work, entries, min(room, SHOWN_CHARACTERS), told, whole=False),
            hints=family.hints,
            count=len(children),
            label=label,
        )

    # Too few or too many are no reason to ask again, so only the server is told the number.
    wanted = {"minItems": len(children), "maxItems": len(children)}
    field = Field(min_length=1, json_schema_extra={**wanted})
    form = create_model("Plan", proposals=(list[Proposal], field))
    try:
        proposals: list[Proposal] = dict(await model.fill(form, prompt))["proposals"]
    except (BadReply, RequestRefused, ContextOverflow):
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
