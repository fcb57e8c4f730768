"""Parses what Slurm's commands print."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from ari_scheduler.contract import Task

_QUEUE_FIELDS = "JobArrayID State Reason Partition NumCPUs TimeUsed TimeLimit PreemptTime Name"
QUEUE_FORMAT = ",".join(f"{field}:0|" for field in _QUEUE_FIELDS.split())
_TASK_ID = re.compile(r"(\d+)(?:_(\d+|\[[^\]]+\]))?")
_UNITS = "KMGTP"
_PHASES: dict[Literal["queued", "running", "ended"], str] = {
    "queued": "PENDING CONFIGURING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT",
    "running": "RUNNING COMPLETING SUSPENDED STOPPED SIGNALING STAGE_OUT RESIZING",
    "ended": "COMPLETED CANCELLED FAILED TIMEOUT OUT_OF_MEMORY NODE_FAIL PREEMPTED BOOT_FAIL "
    "DEADLINE REVOKED",
}
_PHASE_OF = {state: phase for phase, states in _PHASES.items() for state in states.split()}

# Not PartitionNodeLimit, which drained machines cause too, nor InvalidAccount, which Slurm 23.11
# shows for a while without slurmdbd.
_NEVER = re.compile(
    r"PartitionTimeLimit|(QOS|Assoc)Max\w*Per(Job|Node)|BadConstraints|InvalidQOS"
    r"|QOSNotAllowed|AccountNotAllowed|QOSMin"
)
_MEANINGS = {
    r"Priority": "other jobs are ahead",
    r"Resources": "no machine is free",
    r"JobHeldUser": "held, for a pause or until your quota has room",
    r"JobHeldAdmin": "held by an admin",
    r"Dependency": "another job must end first",
    r"(QOS|Assoc)Grp\w*Minutes": "the account's hours are used up",
    r"(QOS|Assoc)(Max|Grp)|Max\w+PerAccount": "your other jobs, or your account's, fill a limit",
    r"ReqNodeNotAvail|Nodes required|Reservation": "machines are down or reserved",
    r"Partition(Down|Inactive)": "the partition is closed",
}


def parse_queue(text: str, cluster: str | None = None) -> list[Task]:
    """Parses rows in QUEUE_FORMAT. Other lines, such as a site's banner, are skipped."""
    tasks = []
    for line in text.splitlines():
        row = [field.strip() for field in line.strip().removesuffix("|").split("|", 8)]
        if len(row) < 9 or not (task_id := _TASK_ID.fullmatch(row[0])):
            continue
        job, indices = task_id.groups()
        state, reason, partition, cpus, elapsed, limit, preempted, name = row[1:]
        state = state.partition(" ")[0]
        tasks += [
            Task(
                job_name=name,
                index=index,
                id=f"{job}_{index}" if indices else job,
                phase=_PHASE_OF.get(state, "unknown"),
                state=state,
                reason="" if reason == "None" else reason,
                partition=partition,
                cpus=int(cpus) if cpus.isdecimal() else 0,
                elapsed=parse_time(elapsed),
                time_limit=parse_time(limit),
                preempted=preempted not in ("", "N/A", "None", "Unknown"),
                cluster=cluster,
            )
            for index in _unfold(indices or "0")
        ]
    return tasks


def _unfold(indices: str) -> Iterator[int]:
    """`[2-5,9%2]` is 2, 3, 4, 5 and 9."""
    for first, last, step in re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", indices.split("%")[0]):
        yield from range(int(first), int(last or first) + 1, int(step or 1))


def parse_submission(text: str) -> tuple[str, str | None] | None:
    """Returns the job's id and cluster from sbatch's output, with or without `--parsable`."""
    match = re.search(
        r"^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?\s*$", text, re.MULTILINE
    )
    return (match[1], match[2]) if match else None


def parse_partitions(text: str) -> dict[str, dict[str, str]]:
    records = re.split(r"(?=\bPartitionName=)", text)[1:]
    partitions = [dict(re.findall(r"(\w+)=(\S*)", record)) for record in records]
    return {partition["PartitionName"]: partition for partition in partitions}


def parse_table(text: str, columns: Sequence[str]) -> list[dict[str, str]]:
    """Parses the rows that have this many columns, which skips a site's banner."""
    rows = (line.split("|") for line in text.splitlines())
    return [dict(zip(columns, row, strict=True)) for row in rows if len(row) == len(columns)]


def rows_by_task(rows: Sequence[dict[str, str]]) -> dict[str, dict[str, str]]:
    """Keys sacct's rows by task id. Often only a step's row shows that memory ran out."""
    tasks = {}
    for row in rows:
        task_id, _, step = row["JobID"].partition(".")
        state = row["State"].partition(" ")[0].rstrip("+")
        if not step and _TASK_ID.fullmatch(task_id):
            tasks[task_id] = {**row, "State": state}
        elif state == "OUT_OF_MEMORY" and tasks.get(task_id, {}).get("State") == "FAILED":
            tasks[task_id]["State"] = state
    return tasks


def parse_time(text: str) -> int | None:
    """Returns seconds, or None for UNLIMITED and the like."""
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text)
    if not match:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def parse_tres(text: str) -> dict[str, float]:
    """Parses text like `cpu=4,mem=2G,gres/gpu=1`. Memory comes out in bytes."""
    amounts = {}
    for name, number, unit in re.findall(rf"([\w/:]+)=(\d+(?:\.\d+)?)([{_UNITS}]?)", text):
        bare_power = 2 if name == "mem" else 0  # memory without a unit is in megabytes
        power = _UNITS.index(unit) + 1 if unit else bare_power
        amounts[name] = float(number) * 1024**power
    return amounts


def never_clears(reason: str) -> bool:
    return bool(_NEVER.match(reason))


def explain_reason(reason: str) -> str:
    meanings = (meaning for pattern, meaning in _MEANINGS.items() if re.match(pattern, reason))
    meaning = next(meanings, None)
    return f"{meaning} ({reason})" if meaning else reason or "not yet looked at by Slurm"
