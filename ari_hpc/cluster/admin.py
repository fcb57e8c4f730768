"""A policy in Slurm's terms: the QOS that enforces it, and where the live cluster differs."""

import grp
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ari_hpc.cluster import jobs, quota
from ari_hpc.settings.policy import PartitionPolicy, Policy
from ari_scheduler import accounting, commands, limits, output
from ari_scheduler.contract import SchedulerError


def qos_name(partition: str) -> str:
    return f"ari-{partition}".lower()


def apply_commands(policy: Policy) -> list[list[str]]:
    """They can be run again after the policy has changed: -1 takes a limit away."""
    existing = _existing_qos()
    steps = []
    for partition, section in (policy.partitions or {}).items():
        qos = qos_name(partition)
        if qos not in existing:
            steps.append(["sacctmgr", "--immediate", "add", "qos", qos])
        steps.append(
            ["sacctmgr", "--immediate", "modify", "qos", qos, "set", *_qos_limits(section)]
        )
        steps.append(["scontrol", "update", *partition_line(partition, section)])
    return steps


def carry_out(command: list[str]) -> None:
    try:
        commands.run(*command, with_stderr=True)
    except SchedulerError as error:
        if "Nothing modified" not in str(error):  # sacctmgr's complaint that all is as wanted
            raise


def partition_line(partition: str, section: PartitionPolicy) -> list[str]:
    groups = [f"AllowGroups={','.join(section.groups)}"] if section.groups else []
    return [f"PartitionName={partition}", f"QOS={qos_name(partition)}", *groups]


def _qos_limits(section: PartitionPolicy) -> list[str]:
    def given(value: float | None, unit: int = 1) -> int:
        return -1 if value is None else math.ceil(value / unit)

    per_job = {
        "cpu": given(section.max_cpus),
        "mem": given(section.max_mem, 1024**2),
        "node": given(section.max_nodes),
    }
    if section.max_gpus is not None or _tracks_gpus():
        per_job["gres/gpu"] = given(section.max_gpus)
    return [
        f"MaxJobsPerUser={given(section.max_tasks_per_user)}",
        f"MaxWall={given(section.max_time, 60)}",
        f"MaxTRESPerJob={','.join(f'{name}={value}' for name, value in per_job.items())}",
        "Flags=DenyOnLimit",
    ]


def _existing_qos() -> set[str]:
    try:
        return {row["Name"] for row in accounting.show("qos", ["Name"])}
    except SchedulerError:
        return set()


def _tracks_gpus() -> bool:
    try:
        return {"Type": "gres", "Name": "gpu"} in accounting.show("tres", ["Type", "Name"])
    except SchedulerError:
        return False


def differences(policy: Policy) -> Iterator[str]:
    live = limits.partitions()
    if policy.partitions and not limits.are_enforced(limits.configuration()):
        yield "Slurm enforces no QOS: AccountingStorageEnforce lacks `limits`."
    for partition, section in (policy.partitions or {}).items():
        if partition not in live:
            yield f"{partition}: Slurm has no such partition."
            continue
        in_slurm = limits.partition_limits(live[partition])
        wanted = [
            *quota.policy_limits([policy], partition),
            *filter(None, [quota.user_quota([policy], partition)]),
        ]
        for limit in wanted:
            alike = [each for each in in_slurm if each.quantity == limit.quantity]
            tightest = min(alike, key=lambda each: each.value, default=None)
            if tightest is None or tightest.value != limit.value:
                there = quota.describe_limit(tightest) if tightest else "Slurm has no such limit"
                yield f"{partition}: {quota.describe_limit(limit)}, but {there}."
        yield from _group_differences(partition, section, live[partition].get("AllowGroups", "ALL"))


def _group_differences(partition: str, section: PartitionPolicy, allowed: str) -> Iterator[str]:
    for group in section.groups or ():
        try:
            grp.getgrnam(group)
        except KeyError:
            yield f"{partition}: there is no group {group}."
    if section.groups and set(allowed.split(",")) != set(section.groups):
        yield f"{partition}: `groups` is {','.join(section.groups)}, but AllowGroups is {allowed}."


@dataclass
class Hours:
    jobs: int = 0
    core_hours: float = 0
    gpu_hours: float = 0


def hours_since(since: str) -> dict[tuple[str, str, str], Hours]:
    """Adds up what `sacct` counts, by user, run and partition."""
    totals: dict[tuple[str, str, str], Hours] = defaultdict(Hours)
    selection = [
        "--allusers",
        "--allocations",
        "--truncate",
        f"--starttime={since}",
        "--endtime=now",
    ]
    for row in accounting.tasks(*selection).values():
        if (run := jobs.run_of(row["JobName"])) and (tres := output.parse_tres(row["AllocTRES"])):
            total, hours = totals[row["User"], run, row["Partition"]], int(row["ElapsedRaw"]) / 3600
            total.jobs += 1
            total.core_hours += hours * tres.get("cpu", 0)
            total.gpu_hours += hours * tres.get("gres/gpu", 0)
    return dict(sorted(totals.items()))
