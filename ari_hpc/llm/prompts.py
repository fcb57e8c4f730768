"""Renders the templates in config/prompts, and picks the files that fit in them."""

import json
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ari_hpc.checkpoint.folders import Entry
from ari_hpc.llm.reply import Json
from ari_hpc.resources import CONFIG
from ari_hpc.text import cut_middle, encodable, fenced, listing, one_line

SHORTEST_CUT = 2000
LARGEST_CUT = 200_000  # a larger text is data, and not code


def _quoted(text: str) -> str:
    """A stranger's text, in which not even a chat template's own marks mean anything."""
    return fenced(text.replace("<|", "< |"))


def _numbers(values: dict[str, object]) -> str:
    rounded = json.loads(json.dumps(values), parse_float=lambda text: float(f"{float(text):.6g}"))
    return cut_middle(json.dumps(rounded, ensure_ascii=False), 2000)


def _exact(values: dict[str, object]) -> str:
    """Single numbers first, and whole: a long list must not push one out."""
    parts = (f"{json.dumps(k, ensure_ascii=False)}: {json.dumps(v)}" for k, v in values.items())
    shown = sorted((one_line(part, 400) for part in parts), key=lambda part: "[" in part)
    return cut_middle("{" + ", ".join(shown) + "}", 4000)


_TEMPLATES = Environment(
    loader=FileSystemLoader(CONFIG / "prompts"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters.update(
    fenced=fenced,
    quoted=_quoted,
    numbers=_numbers,
    exact=_exact,
    listing=listing,
    cut=cut_middle,
    one_line=one_line,
)


def messages(name: str, **values: object) -> list[Json]:
    """A template's `system` block is the same for a whole run, so that servers can cache it."""
    template = _TEMPLATES.get_template(f"{name}.jinja")
    context = template.new_context(values)
    return [
        {"role": role, "content": encodable("".join(template.blocks[role](context)).strip())}
        for role in ("system", "user")
    ]


@dataclass(frozen=True)
class Excerpt:
    texts: dict[str, str]
    others: list[str]  # the files that are not shown


def excerpt(folder: Path, entries: list[Entry], room: int, told: str, *, whole: bool) -> Excerpt:
    """First the files that `told` names, then the shallow and small."""
    files = [entry for entry in entries if entry.kind == "file"]
    named = {entry.path for entry in files if entry.path.rpartition("/")[2] in told}
    files.sort(key=lambda entry: (entry.path not in named, entry.path.count("/"), entry.size))
    texts = {}
    for entry in files:
        cost = entry.size + len(entry.path) + 20
        may_cut = not whole and room >= SHORTEST_CUT and entry.size <= LARGEST_CUT
        if (cost <= room or may_cut) and b"\0" not in (
            content := (folder / entry.path).read_bytes()
        ):
            texts[entry.path] = cut_middle(content.decode(errors="replace"), room)
            room -= cost
    others = [entry.path for entry in files if entry.path not in texts]
    return Excerpt(dict(sorted(texts.items())), others)
