"""`grade_with_simplejudge`: for each leaf, choose the relevant files, and then judge."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from pydantic import BaseModel, Field

from ari_hpc.llm import prompts
from ari_hpc.llm.faults import UNUSABLE, BadReply
from ari_hpc.llm.model import Model, together
from ari_hpc.llm.reply import Json
from ari_hpc.memory import keywords
from ari_hpc.ors.exhibits import Exhibit
from ari_hpc.ors.rubric import TaskNode
from ari_hpc.settings.schema import OrsSettings
from ari_hpc.text import cut_middle, one_line

MOST_CHOSEN = 8
PAPER_SHARE = 0.3  # of the room in a prompt

Lineage = tuple[TaskNode, ...]


class Choice(BaseModel):
    numbers: list[int] = Field(json_schema_extra={"maxItems": MOST_CHOSEN})


class Ruling(BaseModel):
    evidence: str = ""
    met: bool


@dataclass
class SimpleJudge:
    """The material comes first in every prompt and the leaf last, so a server can cache it."""

    model: Model
    settings: OrsSettings
    exhibits: Sequence[Exhibit]
    paper: str = ""
    is_audit: bool = False  # the exhibits are a paper's passages
    was_run: bool = True
    _size: int = field(init=False)

    def __post_init__(self) -> None:
        self._size = sum(len(each.heading) + len(each.text) + 10 for each in self.exhibits)
        self._all, self._listing = cache(self._all_within), cache(self._listing_within)

    async def grade(self, rubric: TaskNode) -> TaskNode:
        graded = rubric.model_copy(deep=True)
        waiting = graded.lineages()

        async def take_leaves() -> None:
            for lineage in waiting:
                await self._grade_leaf(lineage)

        await together(take_leaves() for _ in range(self.settings.concurrency))
        graded.add_up()
        return graded

    async def _grade_leaf(self, lineage: Lineage) -> None:
        leaf = lineage[-1]
        leaf.score, leaf.valid_score = 0, True
        if not self.was_run and leaf.task_category != "Code Development":
            leaf.explanation = "reproduce.sh was not run."
            return
        try:
            fits = self._size <= self.model.room - self._paper_room(self.model.room)
            chosen = None if fits else await self._choose(lineage)
            question = self._question(lineage, is_choosing=False)

            def prompt(room: int) -> list[Json]:
                return _joined(
                    self._all(room) if chosen is None else self._material(chosen, room), question
                )

            rulings = [
                await self.model.structured_output(Ruling, prompt, "ruling")
                for _ in range(self.settings.votes)
            ]
        except UNUSABLE as error:
            leaf.valid_score, leaf.explanation = False, f"Not graded. {error.cause}"
            return
        is_met = 2 * sum(ruling.met for ruling in rulings) > len(rulings)
        leaf.score = float(is_met)
        leaf.explanation = one_line(next(r.evidence for r in rulings if r.met == is_met), 1000)

    async def _choose(self, lineage: Lineage) -> list[Exhibit]:
        question = self._question(lineage, is_choosing=True)
        try:
            numbers = (
                await self.model.structured_output(
                    Choice, lambda room: _joined(self._listing(room), question), "choose_files"
                )
            ).numbers
        except BadReply:
            numbers = []
        places = [number - 1 for number in numbers if 0 < number <= len(self.exhibits)]
        if not places or self.is_audit:  # the model has seen only how each one begins
            texts = [f"{each.heading} {each.text}" for each in self.exhibits]
            places = places[: MOST_CHOSEN // 2] + await asyncio.to_thread(
                keywords.rank, texts, lineage[-1].requirements, MOST_CHOSEN
            )
        essential = [at for at, each in enumerate(self.exhibits) if each.is_essential]
        return [self.exhibits[at] for at in dict.fromkeys([*essential, *places[:MOST_CHOSEN]])]

    def _paper_room(self, room: int) -> int:
        return min(len(self.paper), int(PAPER_SHARE * room))

    def _all_within(self, room: int) -> list[Json]:
        return self._material(self.exhibits, room)

    def _material(self, exhibits: Sequence[Exhibit], room: int) -> list[Json]:
        """Short files stay whole, and long ones share the rest of the room."""
        left, limit = room - self._paper_room(room), 0
        for done, size in enumerate(sorted(len(each.text) for each in exhibits)):
            limit = left // (len(exhibits) - done)
            left -= min(size, limit)
        shown = [replace(each, text=cut_middle(each.text, limit)) for each in exhibits]
        paper = cut_middle(self.paper, self._paper_room(room))
        return prompts.messages(
            "grader", is_audit=self.is_audit, paper=paper, exhibits=shown, listing=""
        )

    def _listing_within(self, room: int) -> list[Json]:
        each = max(room // len(self.exhibits), 40)
        lines = (
            one_line(f"{n}. {x.heading} {x.text[:400]}", each)
            for n, x in enumerate(self.exhibits, start=1)
        )
        return prompts.messages(
            "grader", is_audit=self.is_audit, paper="", exhibits=[], listing="\n".join(lines)[:room]
        )

    def _question(self, lineage: Lineage, *, is_choosing: bool) -> str:
        values = {
            "lineage": lineage,
            "leaf": lineage[-1],
            "most": MOST_CHOSEN,
            "is_audit": self.is_audit,
        }
        return str(prompts.messages("requirement", is_choosing=is_choosing, **values)[1]["content"])


def _joined(material: list[Json], question: str) -> list[Json]:
    system, user = material
    return [system, {**user, "content": f"{user['content']}\n\n{question}"}]
