"""`node_report.json`, which the original ARI's tools can read too."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.text import encodable

Label = Literal["draft", "improve", "debug", "ablation", "validation", "other"]
Failure = Literal[
    "sterile", "timeout", "memory", "measurement", "constraint", "disqualified", "files", "lost"
]
Interrupter = Literal[
    "model", "request", "machine", "signal", "task_time", "wall", "disk", "changed"
]
ArtifactRole = Literal["data_output", "log", "binary", "figure", "unknown"]
Value = float | list[float]
Text = Annotated[str, BeforeValidator(lambda text: encodable(text) if type(text) is str else text)]

TextOrEmpty = Annotated[str, BeforeValidator(lambda text: text or "")]  # ARI allows no null

SCORE = "_scientific_score"
STERILE = "_sterile"
LARGE_OUTPUT_BYTES = 10 * 1024**2


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _is_date(text: str) -> str:
    datetime.fromisoformat(text)
    return text


class SourceFile(BaseModel):
    path: Text
    sha256: str = ""  # format 1 has none for inherited files


class ModifiedFile(BaseModel):
    path: Text
    sha256_before: str
    sha256_after: str  # the same, if only its mode has changed


class FilesChanged(BaseModel):
    added: list[SourceFile] = []
    modified: list[ModifiedFile] = []
    deleted: list[Text] = []
    inherited_unchanged: list[SourceFile] = []

    @property
    def hashes(self) -> dict[str, str]:
        """Of the sources that are there."""
        hashes = {file.path: file.sha256 for file in (*self.added, *self.inherited_unchanged)}
        return hashes | {file.path: file.sha256_after for file in self.modified}


class Artifact(BaseModel):
    filename: Text  # from the node's folder
    role: ArtifactRole
    sha256: str
    size: int


class Repeat(BaseModel):
    seed: int
    seconds: float
    values: dict[Text, Value]


class CpuInfo(BaseModel):
    model: str = ""
    threads: int = 0
    arch: str = ""


class Brief(BaseModel):
    """A node's place in the tree and its task."""

    node_id: str
    parent_id: str | None
    ancestor_ids: list[str]  # from the root down
    depth: int
    label: Label
    raw_label: Text = ""
    original_direction: Text
    idea: int | None = None  # its place in idea.json


class NodeReport(Brief):
    schema_version: Literal[1] = 1
    status: Literal["success", "failed"]
    failure: Failure | None = None
    cause: Text | None = None
    metrics: dict[Text, bool | Value] = {}
    repeats: list[Repeat] = []
    self_measured: bool = False
    measured_in_process: bool = False  # the evaluator loaded the candidate's code
    changes_measurement: bool = False  # by the judge, so it is not compared with the baseline
    conditions: dict[str, Text] = {}
    machine: Text = ""  # its kind; results of one kind are compared as they are
    baseline_on_host: float | None = None  # the metric of the root's files on such a machine
    files_changed: FilesChanged = FilesChanged()
    # What the commands were found to write, here or in an ancestor. Format 1 has no such list.
    outputs: list[Text] | None = None
    fixed_inputs: list[Text] = []  # files of start/ that are measured as they were there
    undone: list[Text] = []  # its changes that were not allowed
    artifacts: list[Artifact] = []
    started_at: Annotated[str, AfterValidator(_is_date)]
    completed_at: Annotated[str, AfterValidator(_is_date)] = Field(default_factory=timestamp)
    what_was_done: Text = ""  # the model's own words, which nothing has checked
    evaluator_reason: Text = ""
    axis_scores: dict[str, float] = {}
    concerns: list[str] = []
    next_steps_hints: list[Text] = []
    executor: str = ""
    hostname: str = ""
    slurm_job_id: TextOrEmpty = ""
    slurm_partition: TextOrEmpty = ""
    cpu_info: CpuInfo = CpuInfo()
    image_digest: str = ""
    tokens: Ledger = Field(default_factory=Ledger)
    core_seconds: float = 0
    stored_bytes: int = 0  # that it added to the checkpoint

    def fail(self, failure: Failure, cause: str) -> None:
        self.status, self.failure, self.cause = "failed", failure, encodable(cause)
        self.metrics[SCORE] = 0.0

    @property
    def seconds(self) -> float:
        ended, began = map(datetime.fromisoformat, (self.completed_at, self.started_at))
        return (ended - began).total_seconds()

    @property
    def measurements(self) -> dict[str, Value]:
        return {name: value for name, value in self.metrics.items() if not name.startswith("_")}


class Interruption(BaseModel):
    """Left in place of a report when something other than the node itself ended an attempt."""

    by: Interrupter
    cause: Text
    seconds: float = 0
    tokens: Ledger = Field(default_factory=Ledger)
