"""What an experiment asks for, and how that is read from the text of experiment.md."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from ari_hpc.errors import BadInput
from ari_hpc.settings import expressions
from ari_hpc.settings.documents import parse_mapping
from ari_hpc.settings.fields import OneOrMore, Patterns, Section, Word
from ari_hpc.settings.schema import Settings

_GOAL_SPELLINGS = {
    "max": "maximize",
    "maximise": "maximize",
    "min": "minimize",
    "minimise": "minimize",
}

FRONT_MATTER_KEYS = (
    *("run", "evaluate", "metric", "goal", "constraints"),
    *("outputs", "state", "protected", "editable"),
)

# Word processors turn three hyphens into a dash.
_RULE = re.compile(r"(?:^|\A\s+)(?:-{3,}|[—–][—–-]*|\.\.\.)[ \t]*$\n?", re.MULTILINE)
_TITLE_OR_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)|^#[^\n]*|^[^\n]+\n=+[ \t]*$", re.M | re.DOTALL)
# No prose has such a line.
_SURE_KEY = re.compile(
    r"^[ \t]*(evaluate *[:=].*/evaluator/|goal *[:=][ \"']*(?i:m(ax|in)imi[sz]e)[ \"']*(#|$)"
    r"|bfts[\w.]*:)",
    re.MULTILINE,
)
_SURE_GOAL = re.compile(r"^goal: *m(ax|in)imi[sz]e *$", re.MULTILINE | re.IGNORECASE)
_FIX = "Put all keys at the top of the file, between two `---` lines."

_PROVIDED_FILES = re.compile(r"(provided|local) files?|提供ファイル|提供文件", re.IGNORECASE)
_FILES = re.compile(r"[\W\d_]*files?[\W_]*", re.IGNORECASE)
_METRICS_LINE = re.compile(
    r"^[ \t*_-]{0,8}metrics[*_ ]{0,4}[:：](.+)$", re.IGNORECASE | re.MULTILINE
)
_LOOKS_LIKE_PATH = re.compile(r"^[~.]{0,2}/|\w\.[A-Za-z]\w{0,7}$|\w/$")
Goal = Word[
    Annotated[
        Literal["maximize", "minimize"],
        BeforeValidator(lambda word: _GOAL_SPELLINGS.get(str(word), word)),
    ]
]


class Experiment(Section):
    text: str
    run: str | None = None
    evaluate: str | None = None
    metric: str | None = None
    goal: Goal | None = None
    constraints: OneOrMore[Annotated[str, AfterValidator(expressions.checked)]] = []
    outputs: Patterns | None = None
    state: Patterns = []
    protected: Patterns = []
    editable: Patterns | None = None
    # What the prose says in the original ARI's manner; the models are told, nothing is enforced.
    wanted_metrics: list[str] = []
    metric_keyword: str | None = None
    min_expected_metric: float | None = None

    @property
    def self_measured(self) -> bool:
        return self.evaluate is None

    def merit(self, value: float) -> float:
        """Returns the metric's value with its sign chosen so that more is better."""
        return -value if self.goal == "minimize" else value


_SECTIONS = "|".join(Settings.model_fields)
_KEY = re.compile(rf"^[ \t]*(?:{'|'.join(FRONT_MATTER_KEYS)}|(?:{_SECTIONS})[\w.]*):", re.MULTILINE)


def split(text: str, file: Path) -> tuple[dict[str, Any], str]:
    """Returns the front matter and the prose. Keys in the prose are refused, never ignored."""
    rules = list(_RULE.finditer(text))
    keys: dict[str, Any] = {}
    prose = text
    if rules and _opens_front_matter(text, rules):
        if len(rules) < 2:
            raise BadInput(f"The front matter of {file} never ends.", "Close it with a `---` line.")
        opening, closing, *rules = rules
        # Blank lines in place of what comes before keep YAML's line numbers those of the file.
        padding = "\n" * text.count("\n", 0, opening.end())
        keys = parse_mapping(padding + text[opening.end() : closing.start()], str(file))
        prose = text[: opening.start()] + text[closing.end() :]
    blocks = (text[first.end() : second.start()] for first, second in pairwise(rules))
    stray = next((block for block in blocks if _holds_only_keys(block)), None)
    if stray is None and "metric" not in map(str.lower, keys) and (sure := _SURE_KEY.search(prose)):
        stray = sure[0]
    if stray:
        key = re.split("[:=]", stray.strip())[0].strip()
        raise BadInput(f"{file} has `{key}:` outside its front matter.", _FIX)
    return keys, prose


def _opens_front_matter(text: str, rules: list[re.Match[str]]) -> bool:
    """Says whether the first rule opens it. Keys must follow, unless it is `---` at the top."""
    above = text[: rules[0].start()]
    if not above.strip() and rules[0][0].strip() == "---":
        return True
    block = text[rules[0].end() : rules[1].start() if rules[1:] else len(text)]
    has_keys = _KEY.search(block) or _SURE_GOAL.search(block)
    return bool(has_keys) and not _TITLE_OR_COMMENT.sub("", above).strip()


def _holds_only_keys(block: str) -> bool:
    lines = [line for line in block.splitlines() if line.strip() and line[0] not in " \t#-"]
    return bool(lines) and all(map(_KEY.match, lines))


def comment_value(text: str, name: str) -> str | None:
    match = re.search(rf"<!--\s*{name}\s*:([^\n]{{1,200}}?)-->", text, re.IGNORECASE)
    return match[1].strip() if match else None


def wanted_metrics(text: str) -> list[str]:
    match = _METRICS_LINE.search(text)
    names = (name.strip(" *`") for name in re.split("[,、]", match[1])) if match else ()
    return [name for name in names if name]


def provided_files(text: str) -> Iterator[tuple[str, bool]]:
    """Yields each path listed under Provided Files or the like, and whether it is surely input.

    That is not sure under the bare heading Files, which may just describe the experiment's files.
    """
    from markdown_it import MarkdownIt

    is_provided = is_files = False
    for opening, token in pairwise(MarkdownIt().parse(text)):
        if opening.type == "heading_open":
            is_provided = bool(_PROVIDED_FILES.search(token.content))
            is_files = bool(_FILES.fullmatch(token.content))
        elif (is_provided or is_files) and token.type in ("inline", "fence", "code_block"):
            for path in _paths(token.content):
                yield path, is_provided


def _paths(text: str) -> Iterator[str]:
    for line in text.splitlines():
        if marked := re.match(r"\s*(?:`([^`]+)`|\[[^\]]*\]\(([^):]+)\))", line):
            yield marked[1] or marked[2]
            continue
        entry = re.split(r"\s[#(—-]|[:：（]", line.strip())[0].strip()
        if _LOOKS_LIKE_PATH.search(entry):
            yield entry
