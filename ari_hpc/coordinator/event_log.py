"""Tells the coordinator's log what an admin needs to know of each event."""

from ari_hpc.checkpoint.state import DISMISSED
from ari_hpc.domain import events
from ari_hpc.logs import log
from ari_hpc.settings.fields import format_duration
from ari_hpc.text import listing, one_line
from ari_scheduler.output import explain_reason

MOST_CHARACTERS = 400  # of a cause, which may quote a node's output


def log_event(event: events.Event) -> None:
    if problem := _problem(event):
        log.warning(problem)
    elif line := _task_line(event) or _run_line(event):
        log.info(line)


def _problem(event: events.Event) -> str | None:
    match event:
        case events.TasksEnded(tasks=[_, *_]) if event.state not in ("", "COMPLETED", DISMISSED):
            return f"The scheduler reports {event.state} for {listing(event.tasks)}."
        case events.WorkRetried():
            return f"{event.id} will be tried again. {one_line(event.cause, MOST_CHARACTERS)}"
        case events.Stopped(state="failed" | "paused"):
            return f"The run stops as {event.state}. {event.reason}"
    return None


def _task_line(event: events.Event) -> str | None:
    match event:
        case events.TasksRequested():
            limit = format_duration(event.seconds) if event.seconds else "none"
            size = f"tasks: {event.count}, CPUs each: {event.cpus}, time limit: {limit}"
            return f"Submitting {event.name} ({size})."
        case events.TasksQueued():
            return f"{event.name} is queued as job {event.job_id}."
        case events.TasksWaiting() if event.reasons:
            reasons = (f"{n}: {explain_reason(why)}" for why, n in event.reasons.items())
            return f"Tasks wait. {'; '.join(reasons)}."
        case events.TasksReleased():
            return "Releasing held tasks."
        case events.TaskStarted():
            return f"Task {event.task} has started."
        case events.TasksEnded(tasks=[_, *_]):
            return f"Ended, after {event.core_seconds:,.0f} core-seconds: {listing(event.tasks)}."
        case events.WorkClaimed():
            return f"{event.id} is with task {event.task}."
    return None


def _run_line(event: events.Event) -> str | None:
    match event:
        case events.NodeFinished(result=result) if result.failure:
            cause = one_line(result.cause or "", MOST_CHARACTERS)
            return f"{event.id} has failed ({result.failure}). {cause}"
        case events.NodeFinished() | events.ConfirmationFinished():
            return f"{event.id} has finished."
        case events.Steered():
            return f"Steered: {event.steering.model_dump_json(exclude_defaults=True)}"
        case events.SearchClosed() if event.reason:
            return f"No further node is started: {event.reason}."
        case events.StageFinished():
            return f"The stage {event.stage} has finished."
        case events.HandedOver():
            return "The head job leaves the run to its successor."
        case events.Stopped():
            return f"The run stops as {event.state}. {event.reason}".strip()
    return None
