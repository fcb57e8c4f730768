"""Puts the files of site/ together as one page, which may run nothing else and load nothing."""

import base64
import hashlib

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic_core import to_json

from ari_hpc.resources import SITE

_LIBRARIES = ("vendor/d3.min.js", "vendor/plot.umd.min.js")
# They share one scope. The last one starts the page.
_SCRIPTS = (
    "dom",
    "source",
    "tree",
    "node",
    "progress",
    "ideas",
    "paper",
    "grade",
    "controls",
    "main",
)


def as_json(value: object) -> bytes:
    return to_json(value, inf_nan_mode="null")


def page(title: str, built_in: object = None) -> str:
    """With no data built in, it asks the server that it came from."""
    own = "\n".join((SITE / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    scripts = [*((SITE / name).read_text("utf-8") for name in _LIBRARIES), own]
    hashes = (base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in scripts)
    templates = Environment(
        loader=FileSystemLoader(SITE), undefined=StrictUndefined, autoescape=True
    )
    return templates.get_template("page.html.jinja").render(
        title=title,
        scripts=scripts,
        hashes=hashes,
        is_live=built_in is None,
        data=as_json(built_in).decode().replace("<", "\\u003c"),
    )
