"""One node as a page shows it."""

from ari_hpc.checkpoint.diff import diff_since
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.report import NodeReport
from ari_hpc.checkpoint.sources import read_report
from ari_hpc.checkpoint.trace import Trace
from ari_hpc.memory.records import read_records
from ari_hpc.operations.following import Follower
from ari_hpc.operations.node_wording import report_rows, trace_steps
from ari_hpc.operations.nodes import finished, folder_of, node_in, report_of
from ari_hpc.text import cut_middle, printable
from ari_hpc.web.run_view import Json

_SHOWN_APART = ("Node", "Task", "Measured", "Scores", "Repeats")


def node_view(run: Follower, name: str, room: int = 400_000) -> Json:
    """Its trace and its diff each get `room` characters."""
    paths, tree = run.paths, run.state.tree
    node = node_in(tree, name, paths.run_id)
    folder, again = folder_of(paths, node), tree.confirmation and tree.confirmation.of(node.id)
    steps = [*trace_steps(Trace(folder.trace))]
    view = {
        "id": node.id,
        "parent": node.parent_id,
        "label": node.label,
        "kind": tree.kind_of(node),
        "forbidden": node.forbidden,
        "direction": node.direction,
        "trace": [(who, _shown(text, room // len(steps))) for who, text in steps],
        "memory": [(r.kind, r.source, _shown(r.text, 4000)) for r in read_records(folder.memory)],
        "confirmation": again,
    }
    if not (node.result and folder.report.exists()):
        return view
    report = report_of(paths, node)
    return view | {
        "facts": report_rows(report, folder, leaving_out=_SHOWN_APART),
        "measurements": report.measurements,
        "repeats": report.repeats,
        "scores": report.axis_scores,
        "diff": _diff(paths, node.parent_id, report, room),
    }


def diff_view(run: Follower, base: str, other: str) -> Json:
    paths, tree = run.paths, run.state.tree
    old, new = (finished(node_in(tree, n, paths.run_id), paths.run_id) for n in (base, other))
    return {"diff": _diff(paths, old.id, read_report(paths, new.id), 400_000)}


def _diff(paths: PathManager, base_id: str | None, report: NodeReport, room: int) -> str:
    return _shown(diff_since(paths, base_id, paths.node(report.node_id).work, report), room)


def _shown(text: str, room: int) -> str:
    return printable(cut_middle(text, room))
