"""Finds in an experiment's Markdown what the original ARI's files say there."""

import re
from collections.abc import Iterator
from itertools import pairwise

_PROVIDED_FILES = re.compile(r"(provided|local) files?|提供ファイル|提供文件", re.IGNORECASE)
_FILES = re.compile(r"[\W\d_]*files?[\W_]*", re.IGNORECASE)
_METRICS_LINE = re.compile(
    r"^[ \t*_-]{0,8}metrics[*_ ]{0,4}[:：](.+)$", re.IGNORECASE | re.MULTILINE
)
_LOOKS_LIKE_PATH = re.compile(r"^[~.]{0,2}/|\w\.[A-Za-z]\w{0,7}$|\w/$")


def comment_value(text: str, name: str) -> str | None:
    match = re.search(rf"<!--\s*{name}\s*:([^\n]{{1,200}}?)-->", text, re.IGNORECASE)
    return match[1].strip() if match else None


def wanted_metrics(text: str) -> list[str]:
    match = _METRICS_LINE.search(text)
    names = (name.strip(" *`") for name in re.split("[,、]", match[1])) if match else ()
    return [name for name in names if name]


def provided_files(text: str) -> Iterator[tuple[str, bool]]:
    """The paths listed one a line under Provided Files or its like, and whether that is sure.

    It is not under the bare heading Files, which may just describe the experiment's files.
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
