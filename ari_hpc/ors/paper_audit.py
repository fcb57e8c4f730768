"""Asks of a paper alone whether it says enough to be reproduced."""

from ari_hpc.errors import BadInput, suggest
from ari_hpc.llm.model import Model
from ari_hpc.ors.exhibits import Exhibit
from ari_hpc.ors.grade import Grade, grade
from ari_hpc.ors.judge import SimpleJudge
from ari_hpc.ors.passages import PaperText
from ari_hpc.ors.rubric import TaskNode
from ari_hpc.resources import CONFIG
from ari_hpc.settings.documents import parse_mapping, read_text
from ari_hpc.settings.schema import Ors

_SHIPPED = CONFIG / "paperbench_rubrics"


def audit_rubric_of(venue: str) -> TaskNode:
    """Each axis is a task, and each of its questions a leaf."""
    known, name = sorted(file.stem for file in _SHIPPED.glob("*.yaml")), venue.strip().lower()
    if name not in known:
        raise BadInput(
            f"There is no audit for `{venue}`.",
            suggest(name, known, f"Name one of {', '.join(known)}."),
        )
    axes = parse_mapping(read_text(_SHIPPED / f"{name}.yaml"), name)
    tasks = [
        TaskNode(
            id=axis,
            requirements=axis,
            weight=1,
            sub_tasks=[
                TaskNode(
                    id=f"{axis}.{number}",
                    requirements=text,
                    weight=1,
                    task_category="Code Development",
                )
                for number, text in enumerate(questions, start=1)
            ],
        )
        for axis, questions in axes.items()
    ]
    return TaskNode(
        id=name, requirements="The paper says enough to be reproduced.", weight=1, sub_tasks=tasks
    )


async def audit_paper(
    model: Model, settings: Ors, text: str, rubric: TaskNode
) -> tuple[Grade, TaskNode]:
    passages = enumerate(PaperText(text).passages, start=1)
    exhibits = [Exhibit(f"Passage {number}:", passage) for number, passage in passages]
    found, graded = await grade(SimpleJudge(model, settings, exhibits, is_audit=True), rubric)
    found.notes.append("Only the text was read, so figures were judged by their captions.")
    return found, graded
