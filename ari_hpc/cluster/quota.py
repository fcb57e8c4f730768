"""Fits a run to the policy's limits and Slurm's: its width is narrowed, other excess refused."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from ari_hpc.checkpoint.record import ClusterLimits, RunRecord
from ari_hpc.errors import BadInput
from ari_hpc.settings.fields import format_duration, format_size
from ari_hpc.settings.policy import PartitionPolicy, Policy
from ari_hpc.settings.schema import Settings
from ari_scheduler.contract import Resources
from ari_scheduler.limits import Limit, Quantity

SHORTEST_JOB_SECONDS = 60

_NARROWED = ("bfts.max_parallel_nodes", "budget.core_hours", "budget.gpu_hours")
_POLICY_KEYS: dict[str, Quantity] = {
    "max_cpus": "cpus",
    "max_gpus": "gpus",
    "max_mem": "mem",
    "max_nodes": "machines",
    "max_time": "seconds",
}
_SETTING = {
    "cpus": "`slurm.cpus`",
    "gpus": "`slurm.gpus`",
    "mem": "`slurm.mem`",
    "machines": "`slurm.nodes`",
}


def _sections(
    policies: Sequence[Policy], partition: str | None
) -> Iterator[tuple[Policy, PartitionPolicy]]:
    for policy in policies:
        for name, section in (policy.partitions or {}).items():
            if name in (partition or "").split(","):
                yield policy, section


def policy_limits(policies: Sequence[Policy], partition: str) -> list[Limit]:
    return [
        Limit(quantity, value, key, policy.set_by)
        for policy, section in _sections(policies, partition)
        for key, quantity in _POLICY_KEYS.items()
        if (value := getattr(section, key)) is not None
    ]


def user_quota(policies: Sequence[Policy], partition: str) -> Limit | None:
    limits = [
        Limit("running", section.max_tasks_per_user, "max_tasks_per_user", policy.set_by, True)
        for policy, section in _sections(policies, partition)
        if section.max_tasks_per_user
    ]
    return min(limits, key=lambda limit: limit.value, default=None)


def describe_limit(limit: Limit) -> str:
    value = f"{limit.value:g}"
    if limit.quantity.endswith("seconds"):
        value = format_duration(limit.value)
    elif limit.quantity == "mem":
        value = format_size(int(limit.value))
    if limit.quantity not in ("seconds", "running", "queued"):  # which its name says
        value += f" ({limit.quantity.replace('_seconds', ' time')})"
    return f"{limit.name} is {value} in {limit.set_by}"


@dataclass(frozen=True)
class JobSize:
    """What one job takes."""

    resources: Resources
    cpus: int

    def of(self, quantity: Quantity, seconds: float = 0) -> float:
        machines = self.resources.machines
        gpus = self.resources.gpus * machines
        return {
            "cpus": self.cpus,
            "gpus": gpus,
            "mem": (self.resources.mem_bytes or 0) * machines,
            "machines": machines,
            "seconds": seconds,
            "cpu_seconds": self.cpus * seconds,
            "gpu_seconds": gpus * seconds,
            "running": 1,
            "queued": 1,
        }[quantity]

    def refuse_excess(self, limits: Sequence[Limit], job: str, time_key: str) -> None:
        seconds = self.resources.seconds or SHORTEST_JOB_SECONDS
        for limit in limits:
            if self.of(limit.quantity, seconds) > limit.value:
                key = _SETTING.get(limit.quantity, time_key)
                raise BadInput(
                    f"{job} could never run: {describe_limit(limit)}.",
                    f"Lower {key}, or choose another partition.",
                )

    def longest(self, limits: Sequence[Limit], alike: int = 1) -> float | None:
        """Rounds to minutes. Slurm sets a job's whole time aside, so it gets part of a pool."""
        seconds = [
            limit.value / rate / (2 * (alike + 1) if limit.shared else 1)
            for limit in limits
            if limit.quantity.endswith("seconds") and (rate := self.of(limit.quantity, 1))
        ]
        return 60 * max(math.floor(min(seconds) / 60), 1) if seconds else None


def most_tasks(
    limits: Sequence[Limit], task: JobSize, heads: Sequence[JobSize]
) -> tuple[int, Limit] | None:
    """Returns how many tasks limits beside the user's head jobs, and the limit that says so."""
    counts = []
    for limit in limits:
        # Small tasks share machines, and used-up time only makes tasks wait.
        if limit.shared and limit.quantity != "machines" and task.of(limit.quantity):
            partitions = [(head, (head.resources.partition or "").split(",")) for head in heads]
            within = [head for head, names in partitions if limit.partition in (None, *names)]
            taken = sum(head.of(limit.quantity) for head in within)
            if limit.quantity == "queued":
                taken *= 2  # each head job keeps its successor queued
            counts.append((math.floor((limit.value - taken) / task.of(limit.quantity)), limit))
    return min(counts, key=lambda count: count[0], default=None)


def within_quota(record: RunRecord, wanted: Settings) -> tuple[RunRecord, list[str]]:
    """The record also keeps what was wanted, since the quota may differ at a resume."""
    settings, notes = narrow(wanted, record.policies, record.limits)
    asked = {key: attrgetter(key)(wanted) for key in _NARROWED}
    return record.model_copy(update={"settings": settings, "asked": asked}), notes


def narrow(
    settings: Settings, policies: Sequence[Policy], limits: ClusterLimits
) -> tuple[Settings, list[str]]:
    """Returns the settings that the run gets, and a line for each change to tell the user of."""
    notes, bfts, budget = [], settings.bfts, settings.budget
    widest = (limits.max_tasks or math.inf) * settings.slurm.loops_per_task
    if bfts.max_parallel_nodes > widest:
        narrowed = f"The width is narrowed from {bfts.max_parallel_nodes} to {widest}"
        notes.append(f"{narrowed}: {limits.max_tasks_set_by}.")
        bfts = bfts.model_copy(update={"max_parallel_nodes": widest})
    for policy, section in _sections(policies, limits.partition):
        for key in ("core_hours", "gpu_hours"):
            wanted, most = getattr(settings.budget, key), getattr(section, f"{key}_per_run")
            if most is None or (key == "gpu_hours" and not settings.slurm.gpus):
                continue
            if most == 0 or (wanted or 0) > most:
                raise BadInput(
                    f"The run asks for too much: {key}_per_run is {most:g} in {policy.set_by}.",
                    f"Lower `budget.{key}`, or choose another partition.",
                )
            budget = budget.model_copy(update={key: min(getattr(budget, key) or most, most)})
    return settings.model_copy(update={"bfts": bfts, "budget": budget}), notes
