"""What a task reports: a node's report, a confirmation or an interruption, and the tokens spent.

The original ARI's tools can read `node_report.json` too.
"""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, RootModel

from ari_hpc.text import encodable

Label = Literal["draft", "improve", "debug", "ablation", "validation", "other"]
Failure = Literal[
    "sterile", "timeout", "memory", "measurement", "constraint", "disqualified", "files", "lost"
]
Interrupter = Literal[
    # The node is tried again, and the attempt counts towards `bfts.max_attempts`:
    "request",  # the model's server refused one of its requests
    "machine",  # the machine, the sandbox or ari-hpc itself failed, or no task is long enough
    "signal",  # its task was killed
    # The attempt does not count:
    "task_time",  # it was not the task's first node, and the task's time ran out
    "wall",  # `budget.wall` called it off
    # The attempt does not count, and the run pauses:
    "model",  # the model's server is down, or the quota there is spent
    "disk",  # the shared disk is full
    "changed",  # the data, the evaluator or a stored source is no longer as measured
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


class Tokens(BaseModel, frozen=True):
    calls: int = 0
    prompt: int = 0
    cached: int = 0  # the part of `prompt` that the server had cached
    completion: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            calls=self.calls + other.calls,
            prompt=self.prompt + other.prompt,
            cached=self.cached + other.cached,
            completion=self.completion + other.completion,
        )


class Ledger(RootModel[dict[str, Tokens]]):
    """Tokens by role."""

    root: dict[str, Tokens] = {}

    def spend(self, role: str, tokens: Tokens) -> None:
        self.root[role] = self.root[role] + tokens if role in self.root else tokens

    def include(self, other: "Ledger") -> None:
        for role, tokens in other.root.items():
            self.spend(role, tokens)

    def of(self, role: str) -> int:
        tokens = self.root.get(role)
        return tokens.prompt + tokens.completion if tokens else 0

    @property
    def total(self) -> int:
        return sum(map(self.of, self.root))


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
        """Returns the hash of every source that was not deleted."""
        hashes = {file.path: file.sha256 for file in (*self.added, *self.inherited_unchanged)}
        return hashes | {file.path: file.sha256_after for file in self.modified}


class Artifact(BaseModel):
    filename: Text  # relative to the node's folder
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
    """A node's place in the tree and its direction."""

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
    changes_measurement: bool = False  # if the judge says so, it is not compared with the root
    conditions: dict[str, Text] = {}
    machine: Text = ""  # the kind of machine; results from one kind are compared unscaled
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
    stored_bytes: int = 0  # what it added to the checkpoint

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


class Estimate(BaseModel):
    """A mean and its 95% interval."""

    mean: float
    low: float
    high: float


class Contender(BaseModel):
    node_id: str
    repeats: list[Repeat] = []
    cause: Text | None = None  # why it could not be measured again
    estimates: dict[str, Estimate] = {}


class Confirmation(BaseModel):
    hostname: str
    contenders: list[Contender]
    winner: str | None
    gain: Estimate | None = None  # over the baseline, in the metric's unit; more is better

    @property
    def gain_is_real(self) -> bool:
        return self.gain is not None and self.gain.low > 0

    def of(self, node_id: str) -> Contender | None:
        return next((each for each in self.contenders if each.node_id == node_id), None)
