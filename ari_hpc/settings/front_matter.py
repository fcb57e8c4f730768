"""Splits an experiment's text into its front matter and its goal."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from ari_hpc.errors import BadInput
from ari_hpc.settings.documents import parse_mapping
from ari_hpc.settings.experiment import FRONT_MATTER_KEYS
from ari_hpc.settings.schema import Settings

# Word processors turn three hyphens into a dash.
_RULE = re.compile(r"(?:^|\A\s+)(?:-{3,}|[—–][—–-]*|\.\.\.)[ \t]*$\n?", re.MULTILINE)
_TITLE_OR_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)|^#[^\n]*|^[^\n]+\n=+[ \t]*$", re.M | re.DOTALL)
_SECTIONS = "|".join(Settings.model_fields)
_KEY = re.compile(rf"^[ \t]*(?:{'|'.join(FRONT_MATTER_KEYS)}|(?:{_SECTIONS})[\w.]*):", re.MULTILINE)
# No prose has such a line.
_SURE_KEY = re.compile(
    r"^[ \t]*(evaluate *[:=].*/evaluator/|goal *[:=][ \"']*(?i:m(ax|in)imi[sz]e)[ \"']*(#|$)"
    r"|bfts[\w.]*:)",
    re.MULTILINE,
)
_SURE_GOAL = re.compile(r"^goal: *m(ax|in)imi[sz]e *$", re.MULTILINE | re.IGNORECASE)
_FIX = "Put all keys at the top of the file, between two `---` lines."


def split(text: str, file: Path) -> tuple[dict[str, Any], str]:
    """Keys are read or refused, and never taken for prose."""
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
    """Under a title or a comment, or after a longer rule, it does only if keys follow."""
    above = text[: rules[0].start()]
    if not above.strip() and rules[0][0].strip() == "---":
        return True
    block = text[rules[0].end() : rules[1].start() if rules[1:] else len(text)]
    has_keys = _KEY.search(block) or _SURE_GOAL.search(block)
    return bool(has_keys) and not _TITLE_OR_COMMENT.sub("", above).strip()


def _holds_only_keys(block: str) -> bool:
    lines = [line for line in block.splitlines() if line.strip() and line[0] not in " \t#-"]
    return bool(lines) and all(map(_KEY.match, lines))
