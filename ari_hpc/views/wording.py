"""Puts a run, its nodes and its events into words."""

import json
import time
from collections.abc import Container, Iterator, Mapping

from ari_hpc.checkpoint.paths import NodeFolder
from ari_hpc.checkpoint.state import RunState
from ari_hpc.checkpoint.trace import Trace
from ari_hpc.domain import events
from ari_hpc.domain.report import SCORE, Estimate, NodeReport
from ari_hpc.search.node import ROOT, Node
from ari_hpc.text import listing, one_line
from ari_hpc.views.status import NodeSummary, Status
from ari_scheduler.output import explain_reason

UNMEASURED_WARNING_AFTER = 5
MAX_METRICS_SHOWN = 4


def numbers(metrics: Mapping[str, object], metric: str | None) -> str:
    """Shows the metric if there is one, and else the first few measurements."""
    scalars = {k: v for k, v in metrics.items() if type(v) is float and not k.startswith("_")}
    names = [metric] if metric in scalars else list(scalars)[:MAX_METRICS_SHOWN]
    return ", ".join(f"{name} = {scalars[name]:.6g}" for name in names if name)


def outcome(node: Node, metric: str | None) -> str:
    result = node.result
    if result is None:
        return node.status
    if node.failure:
        lines = node.failure[1].splitlines() or [""]
        return f"failed: {one_line(' … '.join(dict.fromkeys([lines[0], lines[-1]])), 140)}"
    measured = numbers(result.metrics, metric)
    if metric or not result.measuring_seconds:
        return measured or "nothing measured"
    score = result.scientific_score
    return f"{measured} ({'the judge gave no score' if score is None else f'score {score:.2f}'})"


def journal_line(event: events.Event, state: RunState) -> str | None:
    line = event_line(event, state)
    if isinstance(event, events.Stopped):
        line = f"{event.state.capitalize()}. {event.reason}"
    return line and f"{time.strftime('%F %T', time.localtime(event.at))}  {line.strip()}"


def event_line(event: events.Event, state: RunState) -> str | None:
    """`state` is the one just after the event."""
    tree = state.tree
    match event:
        case events.NodePlanned() if event.id != ROOT:
            parent = tree.nodes[event.id].parent_id
            return f"{event.id}  {event.label} from {parent}: {one_line(event.direction, 100)}"
        case events.NodeFinished():
            count = f"[{tree.finished_count}/{tree.rules.max_total_nodes}]"
            role = "baseline: " if event.id == ROOT else ""
            line = (
                f"{event.id}  {count} {role}{outcome(tree.nodes[event.id], tree.experiment.metric)}"
            )
            if tree.finished_count == UNMEASURED_WARNING_AFTER and not tree.first_measured:
                line += "\nNo node has a measurement so far; `ari-hpc show` tells why."
            return f"{line}\n{event.result.remark}".strip()
        case events.NodeWithdrawn():
            return f"{event.id}  withdrawn"
        case events.WorkRetried():
            return f"{event.id}  set back: {one_line(event.cause, 200)}"
        case events.ConfirmationOpened():
            return f"Measuring again, with fresh seeds: {', '.join(event.node_ids)}"
        case events.ConfirmationFinished(confirmation=confirmation) if confirmation:
            failed = [each for each in confirmation.contenders if each.cause]
            lines = (f"{c.node_id}  did not hold: {one_line(c.cause or '', 200)}" for c in failed)
            return "\n".join(lines) or None
    return _research_line(event, state) or _run_line(event)


def _research_line(event: events.Event, state: RunState) -> str | None:
    match event:
        case events.IdeasRanked():
            best = [
                f"The best of {len(event.ideas)} ideas: {idea.title}" for idea in event.ideas[:1]
            ]
            return "\n".join([*event.notes, *best])
        case events.ContractMinted(contract=contract):
            lines = [f"Claim: {one_line(each.claim, 100)}" for each in contract.claims]
            flaws = [f"Left out of the contract: {one_line(f, 160)}" for f in contract.left_out[:2]]
            return "\n".join([*lines, *flaws])
        case events.LineageDecided():
            titles = "; ".join(state.tree.idea_state.ideas[number].title for number in event.opened)
            return f"{event.reason} Decided by {event.by}: {event.action} {titles}".strip()
    return None


def _run_line(event: events.Event) -> str | None:
    match event:
        case events.TasksQueued() if event.job_id != event.name:
            return f"Queued job {event.job_id}"
        case events.TasksWaiting() if known := [*filter(None, event.reasons)]:
            return f"Tasks wait: {'; '.join(map(explain_reason, known))}"
        case events.SearchClosed() if event.reason:
            return f"No further node is started: {event.reason}"
        case events.Steered():
            return f"Steered: {event.steering.model_dump_json(exclude_defaults=True)}"
        case events.StageFinished():
            gate = {
                True: "The gate passes.",
                False: "The gate finds errors; see `ari-hpc gate`.",
                None: "",
            }
            return (
                f"Done: {event.stage.replace('_', ' ')}. {event.note}{gate[event.passed]}".strip()
            )
        case events.HandedOver():
            return "The head job leaves the run to its successor"
    return None


def status_rows(status: Status) -> list[list[str]]:
    counts = ", ".join(f"{count} {name}" for name, count in status.nodes.items() if count)
    is_past_a_stage = status.stage and status.state != "finished"
    rows = [
        ["Run", status.run_id],
        ["State", f"{status.state}, past {status.stage}" if is_past_a_stage else status.state],
        ["Nodes", f"{counts or 'none yet'}; the budget is {status.budget}"],
    ]
    if any(status.tasks.values()):
        rows.append(["Tasks", ", ".join(f"{n} {name}" for name, n in status.tasks.items())])
    rows += [["Waiting", f"{count}: {why}"] for why, count in status.waiting.items()]
    rows.append(["Tokens", f"{status.tokens.total:,}"])
    if status.left_out:
        rows.append(["Left out", listing(status.left_out)])
    rows += [["Idea", title] for title in status.ideas]
    for claim in status.claims:
        evidence = (
            f"evidence in {claim.node_id}" if claim.node_id else f"lacks {', '.join(claim.missing)}"
        )
        rows.append(["Claim", f"{one_line(claim.claim, 100)} [{evidence}]"])
    if status.baseline:
        rows.append(["Baseline", _summary(status.baseline, status.metric)])
    if status.best:
        rows.append(["Best", f"{_summary(status.best, status.metric)}, by {status.best.node_id}"])
        rows.append(["Verdict", _verdict(status)])
        rows.append(["Code", status.best.code])
    later = {
        "Paper": status.paper,
        "Artifact": status.ear_digest,
        "Rerun": status.reproduction,
        "Grade": status.grade,
    }
    rows += [[name, text] for name, text in later.items() if text]
    return rows


def _summary(finding: NodeSummary, metric: str | None) -> str:
    if metric and metric in finding.intervals:
        return f"{metric} = {_estimate(finding.intervals[metric])}"
    score = finding.metrics.get(SCORE)
    judged = f" (score {score:.2f})" if not metric and isinstance(score, float) else ""
    return numbers(finding.metrics, metric) + judged


def _estimate(estimate: Estimate) -> str:
    if estimate.low == estimate.high:
        return f"{estimate.mean:.6g}"
    return f"{estimate.mean:.6g} (95%: {estimate.low:.4g} to {estimate.high:.4g})"


def _verdict(status: Status) -> str:
    gain = _estimate(status.gain) if status.gain else ""
    text = {
        "improved": f"better than the baseline by {gain}",
        "within_noise": f"no gain is shown: the difference, {gain}, is within noise",
        "baseline_is_best": "nothing has beaten the baseline",
        "confirmed": "it held when measured again",
        "unconfirmed": "not confirmed by measuring again",
    }[status.verdict or "unconfirmed"]
    own = ["self-measured by the node's own code"] if status.self_measured else []
    return "; ".join([text, *own, *cautions(status.measured_in_process, not status.is_comparable)])


def report_rows(
    report: NodeReport, folder: NodeFolder, leaving_out: Container[str] = ()
) -> list[list[str]]:
    changes = report.files_changed
    changed = [
        *(f"added {file.path}" for file in changes.added),
        *(f"changed {file.path}" for file in changes.modified),
        *(f"deleted {path}" for path in changes.deleted),
    ]
    if len(changed) > 20:
        changed[20:] = [f"and {len(changed) - 20} more"]
    job = f", Slurm job {report.slurm_job_id}" if report.slurm_job_id else ""
    fields = {
        "Node": f"{report.node_id} ({report.label})",
        "Lineage": " > ".join(report.ancestor_ids),
        "Task": report.original_direction,
        "Status": report.status,
        "Cause": report.cause,
        "Measured": "\n".join(f"{k} = {json.dumps(v)}" for k, v in report.measurements.items()),
        "Repeats": str(len(report.repeats) or ""),
        "Changes": "\n".join(changed),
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
    """Yields who speaks in each step, and what they say."""
    for entry in trace.entries():
        who = {"task": "task", "reply": "model"}.get(entry["kind"], entry.get("tool", "result"))
        calls = (
            f"{call['name']}: " + "\n".join(map(str, json.loads(call["arguments"]).values()))
            for call in entry.get("calls", ())
        )
        yield who, "\n".join(filter(None, [entry["text"], *calls]))
