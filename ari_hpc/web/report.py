"""`report.html`: the dashboard's page with a run's data built in."""

from collections.abc import Callable
from pathlib import Path

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.search import confirming
from ari_hpc.search.tree import Tree
from ari_hpc.text import printable
from ari_hpc.web.grade_view import grade_view
from ari_hpc.web.node_view import node_view
from ari_hpc.web.page import page
from ari_hpc.web.paper_view import paper_view
from ari_hpc.web.run_view import UNREADABLE, RunView

MOST_NODES_IN_FULL = 200
CHARACTERS = 4_000_000  # for all traces, and as many for all diffs


def write_report(paths: PathManager, file: Path) -> None:
    view, own = RunView(paths).refresh(), f"runs/{paths.run_id}"
    chosen = _of_interest(view.run.state.tree)
    room = CHARACTERS // max(len(chosen), 1)
    answers = {
        own: view.overview(),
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
