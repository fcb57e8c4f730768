"""Tells what a node did."""

import json
from collections.abc import Container, Iterator

from ari_hpc.checkpoint.paths import NodeFolder
from ari_hpc.checkpoint.report import NodeReport
from ari_hpc.checkpoint.trace import Trace
from ari_hpc.text import listing


def report_rows(
    report: NodeReport, folder: NodeFolder, leaving_out: Container[str] = ()
) -> list[list[str]]:
    changes = report.files_changed
    changed = [
        *(f"added {file.path}" for file in changes.added),
        *(f"changed {file.path}" for file in changes.modified),
        *(f"deleted {path}" for path in changes.deleted),
    ]
    job = f", Slurm job {report.slurm_job_id}" if report.slurm_job_id else ""
    fields = {
        "Node": f"{report.node_id} ({report.label})",
        "Lineage": " > ".join(report.ancestor_ids),
        "Task": report.original_direction,
        "Status": report.status,
        "Cause": report.cause,
        "Measured": "\n".join(f"{k} = {json.dumps(v)}" for k, v in report.measurements.items()),
        "Repeats": str(len(report.repeats) or ""),
        "Changes": "\n".join(
            changed[:20] + [f"and {len(changed) - 20} more"] * (len(changed) > 20)
        ),
        "Undone": listing(report.undone, 20),
        "Caution": "\n".join(cautions(report.measured_in_process, report.changes_measurement)),
        "Model says": report.what_was_done,
        "Judge says": report.evaluator_reason,
        "Scores": ", ".join(f"{axis} {score:.1f}" for axis, score in report.axis_scores.items()),
        "Ran": report.hostname and f"{report.seconds:.1f} s on {report.hostname}{job}",
        "Tokens": f"{report.tokens.total:,}",
        "Code": str(folder.work),
    }
    return [
        [name if index == 0 else "", line]
        for name, text in fields.items()
        if name not in leaving_out
        for index, line in enumerate((text or "").splitlines())
    ]


def cautions(in_process: bool, other_measurement: bool) -> Iterator[str]:
    if in_process:
        yield "measured inside the candidate's process"
    if other_measurement:
        yield "not compared with the baseline, since the measurement was changed"


def trace_steps(trace: Trace) -> Iterator[tuple[str, str]]:
    """Who speaks, and what."""
    for entry in trace.entries():
        who = {"task": "task", "reply": "model"}.get(entry["kind"], entry.get("tool", "result"))
        calls = (
            f"{call['name']}: " + "\n".join(map(str, json.loads(call["arguments"]).values()))
            for call in entry.get("calls", ())
        )
        yield who, "\n".join(filter(None, [entry["text"], *calls]))
