"""A grade: the judge's score, whether that judge can be trusted, and the tree in words."""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import BaseModel

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.paths import OrsFolder
from ari_hpc.errors import AriError, BadInput, suggest
from ari_hpc.llm.model import Model
from ari_hpc.ors.exhibits import Exhibit, PaperText
from ari_hpc.ors.judge import SimpleJudge
from ari_hpc.ors.rubric import TaskNode
from ari_hpc.resources import CONFIG
from ari_hpc.settings.documents import parse_mapping, read_text
from ari_hpc.settings.schema import OrsSettings
from ari_hpc.text import one_line

CONTROL_BELOW = 0.05
MOST_UNGRADED = 0.2

_EMPTY_REPOSITORY = [
    Exhibit('File "reproduce.sh", as submitted:', "#!/bin/bash\nexit 0", is_essential=True),
    Exhibit('File "reproduce.log", written by the run:', "[exit code 0]", is_essential=True),
]
_EMPTY_PAPER = [Exhibit("Passage 1:", "A study. We did an experiment, and it went well.")]


class Grade(BaseModel):
    """`grade.json`."""

    score: float
    valid: bool
    doubts: list[str]  # why it is not valid
    control_score: float  # of an empty submission
    leaves: int
    met: int
    ungraded: int  # they count as not met
    parts: dict[str, float]  # the scores just below the root, by id
    rubric_sha256: str = ""
    notes: list[str] = []

    @property
    def summary(self) -> str:
        counts = f"{self.met} of {self.leaves} requirements met"
        if self.ungraded:
            counts += f", {self.ungraded} not graded"
        text = f"{self.score:.1%} ({counts})"
        return text if self.valid else f"{text}. INVALID: {' '.join(self.doubts)}"


async def grade(judge: SimpleJudge, rubric: TaskNode) -> tuple[Grade, TaskNode]:
    if judge.settings.code_only and not judge.is_audit:
        code = rubric.keeping(
            [leaf for leaf in rubric.leaves if leaf.task_category == "Code Development"]
        )
        if code is None:
            raise BadInput("The rubric has no Code Development leaf.", "Unset `ors.code_only`.")
        rubric = code
    graded = await judge.grade(rubric)
    empty = _EMPTY_PAPER if judge.is_audit else _EMPTY_REPOSITORY
    control = await replace(judge, exhibits=empty).grade(rubric)
    leaves, doubts = graded.leaves, []
    if control.add_up() >= CONTROL_BELOW:
        doubts.append(f"The judge gave {control.score:.0%} to an empty one.")
    ungraded = [sum(not leaf.valid_score for leaf in tree.leaves) for tree in (graded, control)]
    if max(ungraded) > MOST_UNGRADED * len(leaves):
        doubts.append(f"The judge could not grade {max(ungraded)} of {len(leaves)} leaves.")
    found = Grade(
        score=graded.add_up(),
        valid=not doubts,
        doubts=doubts,
        control_score=control.add_up(),
        leaves=len(leaves),
        met=sum(leaf.score == 1 for leaf in leaves),
        ungraded=ungraded[0],
        parts={task.id: task.score or 0 for task in graded.sub_tasks},
    )
    return found, graded


def store(folder: OrsFolder, found: Grade, graded: TaskNode) -> None:
    if found.ungraded > MOST_UNGRADED * found.leaves and folder.grade.exists():
        why = next(leaf.explanation for leaf in graded.leaves if not leaf.valid_score)
        if Grade.model_validate_json(folder.grade.read_bytes()).valid:
            raise AriError(f"{found.doubts[-1]} {why}", "The earlier grade stays.")
    atomic.write_text(folder.graded, graded.as_json())
    atomic.write_text(folder.tree, in_words(found, graded))
    atomic.write_model(folder.grade, found)


def in_words(found: Grade, graded: TaskNode) -> str:
    return "\n".join([f"Score: {found.summary}", *found.notes, "", *_lines(graded, "")]) + "\n"


def _lines(task: TaskNode, indent: str) -> Iterator[str]:
    """The parts of a task that is met in full are not spelt out."""
    if task.sub_tasks:
        yield f"{indent}{task.score:4.0%}  {one_line(task.requirements, 300)}"
        for each in task.sub_tasks if task.score != 1 or not indent else ():
            yield from _lines(each, f"{indent}    ")
        return
    mark = " met" if task.score else "FAIL" if task.valid_score else "  ? "
    yield f"{indent}{mark}  {one_line(task.requirements, 300)}"
    if not task.score:
        yield f"{indent}      {one_line(task.explanation or '', 400)}"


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
    model: Model, settings: OrsSettings, text: str, rubric: TaskNode
) -> tuple[Grade, TaskNode]:
    passages = enumerate(PaperText(text).passages, start=1)
    exhibits = [Exhibit(f"Passage {number}:", passage) for number, passage in passages]
    found, graded = await grade(SimpleJudge(model, settings, exhibits, is_audit=True), rubric)
    found.notes.append("Only the text was read, so figures were judged by their captions.")
    return found, graded
