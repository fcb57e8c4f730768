"""Decides whether the cluster can ever run a search, and on what terms."""

import os
from collections.abc import Sequence
from dataclasses import replace

from ari_hpc.checkpoint.record import ClusterLimits, Head
from ari_hpc.cluster import jobs, pacing, quota
from ari_hpc.cluster.quota import JobSize
from ari_hpc.errors import BadInput
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.settings.policy import (
    Policy,
    check_login_node,
    check_partitions,
    check_sandbox,
    check_servers,
)
from ari_hpc.settings.schema import Settings
from ari_scheduler import Backend, open_scheduler
from ari_scheduler.contract import Refused, Resources, SchedulerError
from ari_scheduler.limits import Allowed, cpus_granted, read_limits
from ari_scheduler.processes import this_job_id


def permit(
    settings: Settings, policies: Sequence[Policy], backend: Backend, head: Head
) -> Settings:
    """Refuses what a policy forbids. `auto` becomes a runtime that the policies allow."""
    settings = _with_allowed_runtime(settings, policies)
    is_head_here = _is_login_node() and backend == "slurm" and head != "job"
    for policy in policies:
        check_sandbox(policy, settings)
        check_login_node(policy, head=is_head_here, relay=settings.llm.relay)
    if backend == "local":
        permit_work_here(policies)
    check_servers(settings, policies)
    _check_shape(settings, backend)
    return settings


def permit_work_here(policies: Sequence[Policy]) -> None:
    for policy in policies:
        check_login_node(policy, local_backend=_is_login_node())


def _is_login_node() -> bool:
    return "SLURMD_NODENAME" not in os.environ  # `salloc` sets a job's id there too


def _with_allowed_runtime(settings: Settings, policies: Sequence[Policy]) -> Settings:
    lists = [policy.sandbox.runtimes for policy in policies if policy.sandbox.runtimes is not None]
    if settings.sandbox.runtime != "auto" or not lists:
        return settings
    allowed = [name for name in lists[0] if name != "none" and all(name in each for each in lists)]
    chosen = next(filter(Runtime.find, allowed), next(iter(allowed), "auto"))
    return settings.model_copy(
        update={"sandbox": settings.sandbox.model_copy(update={"runtime": chosen})}
    )


def _check_shape(settings: Settings, backend: Backend) -> None:
    slurm = settings.slurm
    if slurm.rank_count < slurm.nodes:
        raise BadInput("`slurm.ranks` is less than `slurm.nodes`.", "Give each machine a rank.")
    if backend == "slurm" and slurm.nodes > 1 and not settings.sandbox.network:
        raise BadInput(
            "Ranks on several machines need the network.",
            "Pass `--set sandbox.network=true`, or keep to one machine.",
        )


def cluster_limits(
    settings: Settings, policies: Sequence[Policy], backend: Backend, head: Head
) -> ClusterLimits:
    slurm = settings.slurm
    if backend == "local":
        return ClusterLimits(task_cpus=(slurm.cpus or 1) * slurm.rank_count)
    try:
        return _slurm_limits(settings, policies, head)
    except SchedulerError as error:
        raise as_user_error(error) from None


class SlurmUnreachable(BadInput):
    pass


def as_user_error(error: SchedulerError) -> BadInput:
    if isinstance(error, Refused):
        return BadInput(f"Slurm: {error}", "Check the `slurm` settings.")
    return SlurmUnreachable(f"Slurm: {error}", "Try again later.")


def admit(
    resources: Resources, policies: Sequence[Policy], job: str, time_key: str
) -> tuple[JobSize, Allowed]:
    """Holds one job to every limit. Returns its size as Slurm will count it, and those limits."""
    allowed = read_limits(resources)
    for policy in policies:
        check_partitions(policy, allowed.partition.split(","), resources.options)
    limits = [*quota.policy_limits(policies, allowed.partition), *allowed.limits]
    placed = replace(resources, partition=allowed.partition or None)
    asked = JobSize(placed, (resources.cpus or 1) * resources.ranks)
    asked.refuse_excess(limits, job, time_key)  # first, since Slurm's own refusal names no limit
    trial = replace(placed, seconds=resources.seconds or quota.SHORTEST_JOB_SECONDS)
    granted = JobSize(placed, max(cpus_granted(trial) or 0, asked.cpus))
    granted.refuse_excess(limits, job, time_key)
    return granted, replace(allowed, limits=limits)


def _slurm_limits(settings: Settings, policies: Sequence[Policy], head: Head) -> ClusterLimits:
    resources = jobs.task_resources(settings, settings.slurm.time)
    task, allowed = admit(resources, policies, "A task", "`slurm.time`")
    heads, head_seconds = [], None
    if head == "job":
        resources = jobs.head_resources(settings, settings.slurm.head_time)
        own, for_head = admit(resources, policies, "The head job", "`slurm.head_time`")
        head_seconds = resources.seconds or own.longest(for_head.limits)
        heads = [own] * (1 + _other_heads())
    most = quota.most_tasks(allowed.limits, task, heads)
    # A partition's size is no reason to narrow a run, but a head job can fill a small one.
    size = [replace(limit, shared=True) for limit in allowed.limits if limit.name == "TotalCPUs"]
    for count, limit in filter(None, [most, quota.most_tasks(size, task, heads)]):
        if count < 1:
            others = f", with {len(heads) - 1} more of yours," if len(heads) > 1 else ""
            raise BadInput(
                f"The head job{others} would leave no room for a task: "
                f"{quota.describe_limit(limit)}.",
                "Use `ari-hpc submit --head login` or `slurm.head_partition`, or wait.",
            )
    per_user = quota.user_quota(policies, allowed.partition)
    if per_user and (most is None or per_user.value <= most[0]):
        most = int(per_user.value), per_user
    return ClusterLimits(
        partition=allowed.partition,
        task_cpus=task.cpus,
        max_task_seconds=task.longest(allowed.limits, pacing.worker_slots(settings)),
        head_seconds=head_seconds,
        max_array_size=allowed.max_array_size,
        max_tasks=most[0] if most else None,
        max_tasks_set_by=quota.describe_limit(most[1]) if most else "",
        user_quota=int(per_user.value) if per_user else None,
        min_poll_seconds=max((policy.min_poll_interval for policy in policies), default=0),
    )


def longest_head(settings: Settings, policies: Sequence[Policy]) -> float | None:
    """Returns the head job's time limit, or None if Slurm is not at hand or sets none."""
    resources = jobs.head_resources(settings, settings.slurm.head_time)
    try:
        demand, allowed = admit(resources, policies, "The head job", "`slurm.head_time`")
    except SchedulerError:
        return resources.seconds
    return resources.seconds or demand.longest(allowed.limits)


def _other_heads() -> int:
    """Counts the user's head jobs and model servers. A head job counts only the older ones."""
    own = (
        int((this_job_id() or "0").partition("_")[0])
        if jobs.is_head(os.getenv("SLURM_JOB_NAME", ""))
        else 0
    )
    return sum(
        (jobs.is_head(task.job_name) or task.job_name.startswith(jobs.MODEL_PREFIX))
        and task.phase != "ended"
        and task.reason != "Dependency"
        and (not own or int(task.job_id) < own)
        for task in open_scheduler("slurm").queue([])
    )
