"""Renders the templates in config/prompts."""

import json

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ari_hpc.llm.reply import Json
from ari_hpc.resources import CONFIG
from ari_hpc.text import cut_middle, encodable, fenced, listing, one_line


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
