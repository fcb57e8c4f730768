"""Every setting, with its default and its meaning. docs/settings.md is made from this."""

import json
import re
import shlex
from contextlib import suppress
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from ari_hpc.settings.fields import (
    Count,
    Duration,
    JobTime,
    OneOrMore,
    Patterns,
    Section,
    Size,
    TimeLimit,
    UserPath,
    Word,
    absolute,
)
from ari_hpc.settings.venue import DEFAULT_VENUE

Role = Literal["agent", "planner", "judge", "scientist", "writer", "vision"]
Until = Literal["search", "paper", "ors"]
Place = Literal["slurm", "docker", "apptainer", "singularity", "local"]
Composite = Literal["harmonic_mean", "arithmetic_mean", "weighted_min", "geometric_mean"]
FrontierScore = Literal[
    "scientific_plus_diversity", "scientific_only", "depth_penalized", "ucb_like"
]
RuntimeName = Literal["apptainer", "singularity", "bubblewrap", "none"]
AnyRuntime = Literal[RuntimeName, "docker"]  # Docker is only for reproductions

_OUR_OPTIONS = (
    "array job-name output error export wrap hold requeue dependency signal time partition nodes "
    "ntasks cpus-per-task"
)


def _slurm_word(text: str) -> str:
    if not re.fullmatch(r"[\w.,:@+*&|()\[\]/-]+", text):
        raise ValueError("write Slurm's name for it, without spaces or quotes")
    return text


def _sbatch_option(text: str) -> str:
    if not re.fullmatch(r"--[a-z][a-z-]*(=.+)?", text):
        raise ValueError("write each option like --name or --name=value")
    if text[2:].partition("=")[0] in _OUR_OPTIONS.split() or re.match(r"--(gres=.*)?gpu", text):
        raise ValueError("that option follows from the other `slurm` settings")
    return text


def _setup_line(text: str) -> str:
    if re.search(r"^\s*#SBATCH", text, re.MULTILINE):
        raise ValueError("Slurm would not read it there; put the option in `slurm.options`")
    return text


def _server_address(text: str) -> str:
    url = urlsplit(text.strip())
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("write an address like http://localhost:8000/v1")
    return url.geturl().rstrip("/").removesuffix("/chat/completions")


def _command_line(text: str) -> str:
    if not shlex.split(text):
        raise ValueError("write the command that starts the server, or its address")
    return text.strip()


def _typed(value: Any) -> Any:
    """Settings are read as text, but a server wants 0.9 and not "0.9"."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, str):
        with suppress(ValueError):
            return json.loads(value)
    return value


Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
Address = Annotated[str, AfterValidator(_server_address)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]
SlurmWord = Annotated[str, AfterValidator(_slurm_word)]


def setting(default: object, meaning: str, *, user_only: bool = False) -> Any:
    """Mark as `user_only` what acts outside the sandbox: front matter may not set that."""
    return Field(default, description=meaning, json_schema_extra={"user_only": user_only})


class BftsSettings(Section):
    max_total_nodes: PositiveInt = setting(50, "the node budget, root included")
    max_depth: PositiveInt | None = setting(None, "nodes at this depth get no children")
    max_parallel_nodes: PositiveInt = setting(4, "the width: nodes that run at once")
    max_expansions_per_node: PositiveInt = setting(4, "children after which a node retires")
    max_react_steps: PositiveInt = setting(80, "model calls in one node's loop")
    timeout_per_node: TimeLimit = setting("2h", "for a node's loop; less if its task is shorter")
    frontier_score: Word[FrontierScore] = setting(
        "scientific_plus_diversity", "how the next parent is chosen"
    )
    max_attempts: PositiveInt = setting(3, "runs of a node that the cluster keeps failing")


class AgentSettings(Section):
    mode: Word[Literal["react", "rewrite"]] = setting(
        "react", "`react`: a loop with tools; `rewrite`: one answer with the new code"
    )
    command_timeout: TimeLimit = setting("10m", "for a command, unless the model asks for more")


class MeasureSettings(Section):
    repeats: Word[PositiveInt | Literal["auto"]] = setting(
        "auto", "measurements a node; `auto` is 3, or 1 if the first result's repeats agree"
    )
    timeout: TimeLimit | None = setting(
        None, "for one measurement; unset, ten times the baseline's time and at least 5m"
    )
    relative: bool = setting(
        False, "rank by the ratio to the baseline in every task, and not just on unlike machines"
    )
    confirm_top: NonNegativeInt = setting(3, "candidates measured again at a time, at the end")
    confirm_repeats: Annotated[int, Field(ge=2)] = setting(5, "how often each of them is")


class EvaluatorSettings(Section):
    composite: Word[Composite] = setting("harmonic_mean", "how the judge's axes become one score")
    weights: dict[str, NonNegativeFloat] = setting({}, "by axis; 1 unless given")
    venue: str = setting(DEFAULT_VENUE, "a shipped venue or a YAML file; also `ARI_RUBRIC`")


class IdeaSettings(Section):
    count: Annotated[int, Field(ge=0, le=12)] = setting(
        6, "hypotheses to form; 0 for a plain search, with no claims and no change of course"
    )


class ContractSettings(Section):
    absolute_tolerance: NonNegativeFloat = setting(0, "for a value that is computed or run again")
    relative_tolerance: NonNegativeFloat = setting(0.02, "the same, as a share of the value")


class MemorySettings(Section):
    backend: Word[Literal["files", "letta"]] = setting(
        "files", "search by keywords, or by meaning with Letta", user_only=True
    )
    consolidate: bool = setting(
        True, "turn each report into typed records; also `ARI_MEMORY_CONSOLIDATE`"
    )
    letta_url: Address | None = setting(None, "its key is `LETTA_API_KEY`", user_only=True)
    embedding_url: Address | None = setting(
        None, "an OpenAI-compatible server, as Letta reaches it", user_only=True
    )
    embedding_model: str | None = setting(None, "the model's name there", user_only=True)


class WebSettings(Section):
    enabled: bool = setting(
        False, "look up literature and pages, which tells others of the goal", user_only=True
    )
    arxiv_url: Address = setting("https://export.arxiv.org/api", "or a mirror", user_only=True)
    semantic_scholar_url: Address = setting(
        "https://api.semanticscholar.org/graph/v1", "its key is `S2_API_KEY`", user_only=True
    )


class SkillSettings(Section):
    servers: dict[Name, Annotated[str, AfterValidator(_command_line)]] = setting(
        {}, "MCP servers for nodes: each a name, and a command or an address", user_only=True
    )
    variables: OneOrMore[VariableName] = setting(
        [], "those of your environment that such commands get", user_only=True
    )

    @property
    def addresses(self) -> list[str]:
        return [line for line in self.servers.values() if re.match(r"https?://", line)]


class StageSettings(Section):
    until: Word[Until] = setting("ors", "the last stage to run; also `--until`")


class PaperSettings(Section):
    language: Word[Literal["auto", "english", "japanese"]] = setting(
        "auto", "`auto` is Japanese if the goal is"
    )
    authors: OneOrMore[str] = setting([], "names for the title page and for Zenodo")
    bibliography: UserPath | None = setting(
        None, "a .bib file, in place of the experiment's references.bib", user_only=True
    )
    license: UserPath | None = setting(None, "a file with the artifact's licence", user_only=True)
    refine: bool = setting(True, "have the draft reviewed, and refined once")


class ClaimGatePolicy(Section):
    mode: Word[Literal["warn", "strict"]] = setting(
        "warn", "`strict` blocks a paper that has errors; also `ARI_CLAIM_GATE_MODE`"
    )
    comparison_scope: Word[Literal["any", "same_environment"]] = setting(
        "any", "whether comparing across hardware is a warning or an error"
    )


class OrsSettings(Section):
    place: Word[Literal["auto", Place]] = setting(
        "auto", "where reproduce.sh runs; `auto` is the first that is there", user_only=True
    )
    timeout: TimeLimit | None = setting(
        None, "for reproduce.sh; unset, sized from a run's baseline, or else 2h"
    )
    leaves: Annotated[int, Field(ge=1, le=400)] = setting(24, "about as many in a new rubric")
    concurrency: Annotated[int, Field(ge=1, le=512)] = setting(16, "leaves that are graded at once")
    votes: Annotated[int, Field(ge=1, le=9)] = setting(1, "for each leaf; a tie fails it")
    code_only: bool = setting(False, "grade only the Code Development leaves")


class LlmSettings(Section):
    base_url: Address | None = setting(None, "the server; also `OPENAI_BASE_URL`", user_only=True)
    model: str | None = setting(None, "the model's name; also `ARI_MODEL`")
    server: Name | None = setting(None, "one from `model serve`, in place of both", user_only=True)
    relay: bool = setting(False, "reach the model through the login node", user_only=True)
    relay_host: str | None = setting(
        None, "the login node's name on the cluster's network, if it has several", user_only=True
    )
    agent_model: str | None = setting(None, "another model for nodes' loops")
    planner_model: str | None = setting(None, "another model for ideas and directions")
    judge_model: str | None = setting(None, "another model for scoring, reviewing and grading")
    writer_model: str | None = setting(None, "another model for the paper")
    vision_model: str | None = setting(None, "one that can see; without it no figure is reviewed")
    temperature: float | None = setting(None, "sent only if set")
    max_tokens: PositiveInt | None = setting(None, "the longest reply; sent only if set")
    parameters: Annotated[dict[str, Any], AfterValidator(_typed)] = setting(
        {}, "further fields for every request", user_only=True
    )
    context_tokens: Annotated[int, Field(ge=1024)] | None = setting(
        None, "the model's context; unset, what the server says, else 64,000"
    )
    timeout: TimeLimit = setting("10m", "for one request")
    patience: Duration = setting("5m", "how long an outage is retried before the run pauses")

    def model_for(self, role: Role) -> str | None:
        own: str | None = getattr(self, f"{'planner' if role == 'scientist' else role}_model")
        return self.server or own or self.model


class SandboxSettings(Section):
    runtime: Word[Literal["auto", RuntimeName]] = setting(
        "auto", "`auto` is Apptainer, installed if need be, else bubblewrap", user_only=True
    )
    image: str = setting("host", "`host`, a SIF, a folder or a `docker://` name", user_only=True)
    network: bool = setting(False, "let nodes use the network", user_only=True)
    environment: UserPath | None = setting(None, "a venv or conda folder", user_only=True)
    modules: OneOrMore[SlurmWord] = setting([], "what to `module load`", user_only=True)
    variables: dict[VariableName, str] = setting(
        {}, "to set inside; they are stored, so none may be a secret", user_only=True
    )
    binds: OneOrMore[str] = setting([], "read-only, as `PATH` or `PATH:INSIDE`", user_only=True)
    data: UserPath | None = setting(None, "a folder to show at /data", user_only=True)
    scratch: str | None = setting(
        None, "where nodes work, such as `$LOCAL_SCRATCH`; unset, `$TMPDIR`", user_only=True
    )

    @field_validator("image")
    @classmethod
    def _image_from_here(cls, image: str) -> str:
        return image if image == "host" or "://" in image else str(absolute(image))

    @field_validator("binds")
    @classmethod
    def _binds_from_here(cls, binds: list[str]) -> list[str]:
        parts = (bind.removesuffix(":ro").partition(":") for bind in binds)
        return [f"{absolute(source)}{colon}{target}" for source, colon, target in parts]


class SlurmSettings(Section):
    partition: SlurmWord | None = setting(None, "unset, the cluster's default")
    account: SlurmWord | None = setting(None, "unset, the user's default")
    qos: SlurmWord | None = setting(None, "unset, the user's default")
    nodes: PositiveInt = setting(1, "machines for each task")
    ranks: PositiveInt | None = setting(None, "MPI ranks for each task; unset, one a machine")
    cpus: PositiveInt | None = setting(None, "for each rank")
    gpus: NonNegativeInt = setting(0, "on each machine; the sandbox sees none unless asked")
    gpu_type: SlurmWord | None = setting(None, "such as `a100`")
    mem: Size | None = setting(
        None, "on each machine, or for each local sandbox; a bare number is megabytes"
    )
    mpi: Name = setting("pmix", "srun's `--mpi`, for ranks on several machines")
    exclusive: bool = setting(False, "a whole machine for each task")
    constraint: SlurmWord | None = setting(None, "features that a machine must have")
    time: JobTime | None = setting(
        None, "for each task; unset, the pack plus a node's limits; a bare number is minutes"
    )
    pack: Duration = setting("30m", "a task takes nodes until it is this old; 0 for one each")
    loops_per_task: PositiveInt = setting(1, "nodes that share a task, their commands in turn")
    sub_jobs: NonNegativeInt = setting(0, "jobs of its own that a node may have at once")
    head_partition: SlurmWord | None = setting(None, "for the head job; unset, `slurm.partition`")
    head_time: JobTime | None = setting(None, "for the head job; unset, its partition's limit")
    poll: TimeLimit = setting("30s", "between queries to Slurm", user_only=True)
    reader: Word[Literal["commands", "pyslurm"]] = setting(
        "commands", "what reads the queue", user_only=True
    )
    file_delay: Duration = setting("60s", "how late a file may show up on another machine")
    setup: OneOrMore[Annotated[str, AfterValidator(_setup_line)]] = setting(
        [], "shell lines that run before each job", user_only=True
    )
    options: OneOrMore[Annotated[str, AfterValidator(_sbatch_option)]] = setting(
        [], "further sbatch options for tasks", user_only=True
    )

    @property
    def rank_count(self) -> int:
        return self.ranks or self.nodes

    @property
    def gpu_count(self) -> int:
        return self.gpus * self.nodes


class BudgetSettings(Section):
    tokens: Count | None = setting(None, "of all roles; also written like 2M or 500k")
    core_hours: PositiveFloat | None = setting(None, "of the tasks and the head job")
    gpu_hours: PositiveFloat | None = setting(None, "of the tasks")
    wall: TimeLimit | None = setting(None, "of the search, while it is neither stopped nor paused")
    disk: Size | None = setting(None, "of the nodes' folders")


class FileSettings(Section):
    allow_outside: bool = setting(
        False, "let Provided Files and links leave the experiment's folder", user_only=True
    )
    not_secret: Patterns = setting(
        [], "patterns of files that only look like secrets, such as `*.key`", user_only=True
    )
    max_size: Size = setting("20G", "of `start/`, and of each node's files", user_only=True)
    keep_outputs: NonNegativeInt = setting(3, "the best nodes, whose outputs over 10 MB are kept")


class Settings(Section):
    bfts: BftsSettings = BftsSettings()
    agent: AgentSettings = AgentSettings()
    measure: MeasureSettings = MeasureSettings()
    evaluator: EvaluatorSettings = EvaluatorSettings()
    ideas: IdeaSettings = IdeaSettings()
    contract: ContractSettings = ContractSettings()
    memory: MemorySettings = MemorySettings()
    web: WebSettings = WebSettings()
    skills: SkillSettings = SkillSettings()
    stages: StageSettings = StageSettings()
    paper: PaperSettings = PaperSettings()
    claim_gate_policy: ClaimGatePolicy = ClaimGatePolicy()
    ors: OrsSettings = OrsSettings()
    llm: LlmSettings = LlmSettings()
    sandbox: SandboxSettings = SandboxSettings()
    slurm: SlurmSettings = SlurmSettings()
    budget: BudgetSettings = BudgetSettings()
    files: FileSettings = FileSettings()


FIELDS = {
    f"{name}.{key}": field
    for name, section in Settings()
    for key, field in type(section).model_fields.items()
}
USER_ONLY = {key for key, field in FIELDS.items() if field.json_schema_extra == {"user_only": True}}
