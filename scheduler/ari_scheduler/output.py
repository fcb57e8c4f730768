"""Parses what Slurm's commands print."""

import re
from collections.abc import Iterator
from typing import Literal

from ari_scheduler.contract import Task

QUEUE_FORMAT = "%i|%T|%r|%j"

_PHASES: dict[Literal["queued", "running", "ended"], str] = {
    "queued": "PENDING CONFIGURING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT",
    "running": "RUNNING COMPLETING SUSPENDED STOPPED SIGNALING STAGE_OUT RESIZING",
    "ended": "COMPLETED CANCELLED FAILED TIMEOUT OUT_OF_MEMORY NODE_FAIL PREEMPTED BOOT_FAIL "
    "DEADLINE REVOKED",
}
_PHASE_OF = {state: phase for phase, states in _PHASES.items() for state in states.split()}
_QUEUE_ROW = re.compile(r"^\s*(\d+)(?:_(\d+|\[[^\]]+\]))?\|([A-Z_]+)[^|]*\|(.*)\|(.*?)\s*$", re.M)


def parse_queue(text: str) -> list[Task]:
    """Rows in QUEUE_FORMAT. Other lines, such as a site's banner, are passed over."""
    return [
        Task(
            job_name=name,
            index=index,
            id=f"{job}_{index}" if indices else job,
            phase=_PHASE_OF.get(state, "unknown"),
            state=state,
            reason="" if reason == "None" else reason,
        )
        for job, indices, state, reason, name in _QUEUE_ROW.findall(text)
        for index in _unfold(indices or "0")
    ]


def _unfold(indices: str) -> Iterator[int]:
    """`[2-5,9%2]` is 2, 3, 4, 5 and 9."""
    for first, last, step in re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", indices.split("%")[0]):
        yield from range(int(first), int(last or first) + 1, int(step or 1))


def parse_submission(text: str) -> tuple[str, str | None] | None:
    """The job's id and its cluster, with or without `--parsable`."""
    match = re.search(
        r"^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?\s*$", text, re.MULTILINE
    )
    return (match[1], match[2]) if match else None


def parse_partitions(text: str) -> dict[str, dict[str, str]]:
    records = re.split(r"(?=\bPartitionName=)", text)[1:]
    partitions = [dict(re.findall(r"(\w+)=(\S*)", record)) for record in records]
    return {partition["PartitionName"]: partition for partition in partitions}


def parse_time_limit(text: str) -> int | None:
    """Seconds, or None for UNLIMITED."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):(\d+)", text)
    if not match:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
