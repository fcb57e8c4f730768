"""A rubric and a graded rubric, in PaperBench's format."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.folders import sha256_of
from ari_hpc.domain.report import Text
from ari_hpc.errors import BadInput
from ari_hpc.settings.documents import normal_key, read_text
from ari_hpc.settings.fields import OneOrMore, Section
from ari_hpc.settings.layers import Layer
from ari_hpc.text import one_line

MAX_BYTES = 32 * 1024**2
MAX_DEPTH = 40

Category = Literal["Code Development", "Code Execution", "Result Analysis"]
FineCategory = Literal[
    "Environment & Infrastructure Setup",
    "Dataset and Model Acquisition",
    "Data Processing & Preparation",
    "Method Implementation",
    "Experimental Setup",
    "Evaluation, Metrics & Benchmarking",
    "Logging, Analysis & Presentation",
]
_SPELLINGS = {name.lower(): name for name in (*get_args(Category), *get_args(FineCategory))}


def _respelt(name: object) -> object:
    if not isinstance(name, str):
        return name
    return _SPELLINGS.get(" ".join(name.lower().replace("_", " ").split()), name or None)


Respelt = BeforeValidator(_respelt)


class ExecutionProfile(Section):
    """What a reproduction needs of a cluster."""

    machines: PositiveInt | None = Field(None, validation_alias=AliasChoices("machines", "nodes"))
    ranks: PositiveInt | None = Field(None, validation_alias=AliasChoices("ranks", "mpi_ranks"))
    cpus: PositiveInt | None = None
    gpus: NonNegativeInt | None = None
    mem: Text | None = None
    time: Text | None = None
    # Only names: a path would have `module load` run any file.
    modules: OneOrMore[Annotated[str, Field(pattern=r"^\w[\w.+-]*(/\w[\w.+-]*)*$")]] | None = None

    def layer(self, source: str) -> Layer:
        own = {"machines": "slurm.nodes", "time": "ors.timeout", "modules": "sandbox.modules"}
        given = self.model_dump(exclude_none=True).items()
        return Layer(source, {own.get(name, f"slurm.{name}"): value for name, value in given})


class TaskNode(BaseModel, allow_inf_nan=False, coerce_numbers_to_str=True):
    id: Text
    requirements: Text
    weight: Annotated[int | float, Field(ge=0)]
    task_category: Annotated[Category | None, Respelt] = None
    finegrained_task_category: Annotated[FineCategory | None, Respelt] = None
    paper_quote: Text | None = None
    execution_profile: ExecutionProfile | None = None  # of the root
    # Once it is graded:
    score: Annotated[float, Field(ge=0, le=1)] | None = None
    valid_score: bool | None = None
    explanation: Text | None = None
    sub_tasks: Annotated[list["TaskNode"], BeforeValidator(lambda tasks: tasks or [])] = []

    @model_validator(mode="after")
    def _only_leaves_have_a_category(self) -> Self:
        if bool(self.sub_tasks) == bool(self.task_category):
            raise ValueError("a leaf needs a `task_category`, and one with `sub_tasks` has none")
        return self

    def lineages(self, above: tuple["TaskNode", ...] = ()) -> Iterator[tuple["TaskNode", ...]]:
        """Yields the path to each leaf. Ids are no keys: a rubric of PaperBench repeats some."""
        if not self.sub_tasks:
            yield (*above, self)
        for task in self.sub_tasks:
            yield from task.lineages((*above, self))

    @property
    def leaves(self) -> list["TaskNode"]:
        return [lineage[-1] for lineage in self.lineages()]

    def keeping(self, leaves: list["TaskNode"]) -> "TaskNode | None":
        """Returns a copy with only these leaves, and the tasks above them."""
        wanted = set(map(id, leaves))

        def kept(task: TaskNode) -> TaskNode | None:
            below = [*filter(None, map(kept, task.sub_tasks))]
            return (
                task.model_copy(update={"sub_tasks": below})
                if below or id(task) in wanted
                else None
            )

        return kept(self)

    def add_up(self) -> float:
        """Sets each parent's score to its children's weighted mean, from the leaves alone."""
        if self.sub_tasks:
            weighted = total = 0.0
            for task in self.sub_tasks:  # in PaperBench's order of operations, for the same digits
                weighted += task.add_up() * task.weight
                total += task.weight
            self.score, self.valid_score = weighted / total if total else 0.0, True
            self.explanation = "The weighted mean of its sub-tasks."
        if self.score is None:
            raise BadInput(
                f"The leaf `{self.id}` has no score.", "Grade it with `ari-hpc ors judge`."
            )
        return self.score

    def as_json(self) -> str:
        """Writes the keys that PaperBench reads, also where they are null."""

        def fields(task: TaskNode) -> dict[str, Any]:
            always = dict.fromkeys(["task_category", "finegrained_task_category"])
            graded = {} if task.score is None else {"judge_metadata": None}
            own = task.model_dump(exclude={"sub_tasks"}, exclude_none=True)
            return (
                own
                | {key: own.get(key) for key in always}
                | graded
                | {"sub_tasks": [*map(fields, task.sub_tasks)]}
            )

        return json.dumps(fields(self), indent=1, ensure_ascii=False) + "\n"


def _seal(file: Path) -> Path:
    return file.with_name(f"{file.name}.sha256")


def freeze(rubric: TaskNode, file: Path) -> None:
    content = rubric.as_json().encode()
    atomic.write_text(_seal(file), f"{hashlib.sha256(content).hexdigest()}  {file.name}\n")
    atomic.write_bytes(file, content)


def read_rubric(file: Path) -> TaskNode:
    text = read_text(file, MAX_BYTES)
    if _seal(file).exists() and not read_text(_seal(file)).startswith(sha256_of(file)):
        raise BadInput(
            f"{file} has changed since it was frozen.",
            f"If that was you, remove {_seal(file).name}.",
        )
    try:
        fields = json.loads(text, object_hook=lambda task: {normal_key(k): task[k] for k in task})
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{file} is not JSON: {error}.", "A rubric is one JSON object.") from None
    level = [fields]
    for _ in range(MAX_DEPTH):
        lists = (task.get("sub_tasks") for task in level if isinstance(task, dict))
        level = [task for tasks in lists if isinstance(tasks, list) for task in tasks]
    if level:
        raise BadInput(f"{file} nests more than {MAX_DEPTH} deep.", "Flatten it.")
    try:
        return TaskNode.model_validate(fields)
    except ValidationError as invalid:
        raise _refusal(file, fields, invalid) from None


def _refusal(file: Path, fields: Any, invalid: ValidationError) -> BadInput:
    error = invalid.errors()[0]
    path, task = list(error["loc"]), fields
    while path[:1] == ["sub_tasks"] and path[1:]:
        task, path = task["sub_tasks"][path[1]], path[2:]
    name = f"the task `{task['id']}`" if isinstance(task, dict) and "id" in task else "a task"
    key = ".".join(map(str, path[:2] if path[:1] == ["execution_profile"] else path[:1]))
    value = one_line(json.dumps(error["input"], ensure_ascii=False), 60)
    problem = (
        f"has no `{key}`"
        if error["type"] == "missing"
        else f"has `{key}` {value}"
        if key
        else "is not valid"
    )
    advice = error["msg"].removeprefix("Value error, ").replace("Input", "It", 1)
    return BadInput(f"In {file}, {name} {problem}.", f"{advice[0].upper()}{advice[1:]}.")
