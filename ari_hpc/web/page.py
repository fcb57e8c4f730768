"""Puts the files of site/ together as one page, for the dashboard and for `report.html`."""

import base64
import hashlib
from collections.abc import Callable
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic_core import to_json

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.resources import SITE
from ari_hpc.search import confirming
from ari_hpc.search.tree import Tree
from ari_hpc.text import printable
from ari_hpc.web.paper_view import paper_view
from ari_hpc.web.run_view import UNREADABLE, RunView, grade_view, node_view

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

MOST_NODES_IN_FULL = 200
CHARACTERS = 4_000_000  # for all traces, and as many for all diffs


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


def write_report(paths: PathManager, file: Path) -> None:
    view, own = RunView(paths), f"runs/{paths.run_id}"
    overview = view.overview()
    chosen = _of_interest(view.run.tree)
    room = CHARACTERS // max(len(chosen), 1)
    answers = {
        own: overview,
        f"{own}/paper": _or_error(paper_view, paths),
        f"{own}/grade": _or_error(grade_view, paths),
        **{f"{own}/nodes/{n}": _or_error(node_view, view.run, n, room) for n in chosen},
    }
    atomic.write_text(file, page(paths.run_id, {"run": paths.run_id, "answers": answers}))


def _or_error(view: Callable[..., object], *arguments: object) -> object:
    """One damaged part costs no other."""
    try:
        return view(*arguments)
    except UNREADABLE as error:
        return {"error": printable(str(error))}


def _of_interest(tree: Tree) -> list[str]:
    best = confirming.best_node(tree)
    lineage = [best, *tree.ancestors(best)] if best else []
    ranked = [*lineage, *tree.leaders(MOST_NODES_IN_FULL), *tree.nodes.values()]
    return [*dict.fromkeys(node.id for node in ranked)][:MOST_NODES_IN_FULL]
