"""`generate_rubric`: a skeleton, then a subtree for each of its parts, then the audit."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field

from ari_hpc.errors import AriError
from ari_hpc.llm import prompts
from ari_hpc.llm.faults import UNUSABLE
from ari_hpc.llm.model import Item, Model, Prompt, structured_list, together
from ari_hpc.ors.exhibits import PaperText
from ari_hpc.ors.rubric import Category, ExecutionProfile, Respelt, TaskNode
from ari_hpc.ors.rubric_audit import MOST_FLAGGED, Flag, RubricAudit, audit_rubric
from ari_hpc.text import one_line

ATTEMPTS = 2
LEAVES_PER_PART = 4

Weight = Annotated[int, Field(ge=1, le=5)]
_RESULTS = "results table we measure find show method algorithm experiment set-up hardware"


class Part(BaseModel):
    requirements: str = Field(min_length=1)
    weight: Weight = 1


class Leaf(BaseModel):
    quote: str = ""
    requirements: str = Field(min_length=1)
    task_category: Annotated[Category, Respelt]
    weight: Weight = 1


class Needs(BaseModel):
    machines: Annotated[int, Field(ge=0, le=100_000)] = 1
    gpus_per_machine: Annotated[int, Field(ge=0, le=64)] = 0
    mpi_ranks: Annotated[int, Field(ge=0, le=10_000_000)] = 1


@dataclass
class RubricWriter:
    model: Model
    paper: PaperText
    leaves: int  # about as many as are wanted

    async def generate(
        self, profile: ExecutionProfile | None = None
    ) -> tuple[TaskNode, RubricAudit]:
        """Returns the better attempt and its audit. Flagged leaves are dropped, unless all are."""
        count = max(self.leaves // LEAVES_PER_PART, 1)
        parts = await self._several(
            "Skeleton", Part, count, self._prompt("skeleton", _RESULTS, count=count)
        )
        profile = profile or await self._profile()
        attempts: list[tuple[TaskNode, RubricAudit]] = []
        while len(attempts) < ATTEMPTS and not (attempts and attempts[-1][1].passed):
            flags = attempts[-1][1].flags if attempts else []
            subtrees = await together(
                self._subtree(n, part, flags) for n, part in enumerate(parts, start=1)
            )
            if not any(subtrees):
                break
            rubric = TaskNode(
                id="root",
                requirements="The paper's results have been reproduced.",
                weight=1,
                execution_profile=profile,
                sub_tasks=[*filter(None, subtrees)],
            )
            audit = audit_rubric(rubric, self.paper.text)
            audit.parts_lost = count - len(rubric.sub_tasks)
            audit.passed &= audit.parts_lost <= MOST_FLAGGED * count
            attempts.append((rubric, audit))
        if not attempts:
            fix = "Set another `llm.judge_model`, or a larger `budget.tokens`."
            raise AriError("The model gave no usable rubric.", fix)
        rubric, audit = min(
            attempts, key=lambda attempt: (attempt[1].parts_lost, attempt[1].flagged_share)
        )
        flagged = {flag.leaf for flag in audit.flags}
        return rubric.keeping(
            [x for n, x in enumerate(rubric.leaves) if n not in flagged]
        ) or rubric, audit

    async def _subtree(self, number: int, part: Part, flags: list[Flag]) -> TaskNode | None:
        own = [flag for flag in flags if flag.id.startswith(f"{number}.")]
        prompt = self._prompt(
            "subtree", part.requirements, part=part.requirements, count=LEAVES_PER_PART, flags=own
        )
        leaves = [
            TaskNode(
                id=f"{number}.{place}",
                requirements=one_line(leaf.requirements, 600),
                weight=leaf.weight,
                task_category=leaf.task_category,
                paper_quote=one_line(self.paper.own_words(leaf.quote), 1200),
            )
            for place, leaf in enumerate(
                await self._several("Subtree", Leaf, LEAVES_PER_PART, prompt), start=1
            )
        ]
        requirements = one_line(part.requirements, 600)
        return (
            TaskNode(
                id=str(number), requirements=requirements, weight=part.weight, sub_tasks=leaves
            )
            if leaves
            else None
        )

    async def _profile(self) -> ExecutionProfile | None:
        try:
            needs = await self.model.structured_output(
                Needs,
                self._prompt("needs", "hardware nodes machines GPUs MPI ranks cluster"),
                "rubric_needs",
            )
        except UNUSABLE:
            return None
        machines = max(needs.machines, 1)
        return ExecutionProfile(
            machines=machines, gpus=needs.gpus_per_machine, ranks=max(needs.mpi_ranks, machines)
        )

    async def _several(self, name: str, item: type[Item], count: int, prompt: Prompt) -> list[Item]:
        try:
            purpose = f"rubric_{name.lower()}"
            found = await structured_list(self.model, name, item, count, prompt, purpose=purpose)
            return [*filter(None, found)]
        except UNUSABLE:
            return []

    def _prompt(self, step: str, topic: str, **values: object) -> Prompt:
        return lambda room: prompts.messages(
            "rubric", step=step, paper=self.paper.about(topic, room), **values
        )
