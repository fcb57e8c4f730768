"""How many nodes and tasks to keep ready, and how long a task stays. Pure functions."""

import math

from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.tickets import Notice
from ari_hpc.coordinator.state import RunState
from ari_hpc.coordinator.tasks import TaskRecord
from ari_hpc.search import decisions
from ari_hpc.settings.schema import Settings

IDLE_SECONDS = 30
WORTH_QUEUEING_AHEAD = 60  # seconds of queue wait
WORTH_PLANNING_AHEAD = 0.01  # the share of a slot's time that waiting for a direction would cost
WRAP_UP_SECONDS = 120  # of a task's time, for starting and for handing in


def poll_seconds(quiet_for: float) -> float:
    """Between looks at the file system: quick while things happen, gentle while nothing does."""
    return min(max(quiet_for / 20, 0.02), 2)


def gap_seconds(open_work: int) -> float:
    """Between looks, at least. Each goes over all open work, so a wide run's must take in more."""
    return max(open_work - 32, 0) / 1500


def seats(settings: Settings) -> int:
    return math.ceil(settings.bfts.max_parallel_nodes / settings.slurm.loops_per_task)


def pack_seconds(settings: Settings, queue_wait: float) -> float:
    return max(settings.slurm.pack, queue_wait) if settings.slurm.pack else 0


def takes_more(
    settings: Settings, notice: Notice, age: float, time_left: float, queue_wait: float
) -> bool:
    return age < pack_seconds(settings, queue_wait) and time_left > notice.longest_seconds


def gives_way(settings: Settings, age: float, queue_wait: float) -> bool:
    """To a replacement that has started early, and would otherwise have queued in vain."""
    return age > pack_seconds(settings, queue_wait) / 2


def idle_seconds(notice: Notice, queue_wait: float) -> float:
    return max(IDLE_SECONDS, 2 * notice.refill_seconds, queue_wait / 10 * notice.more_to_come)


def usable_seconds(task_seconds: float) -> float:
    return max(task_seconds - WRAP_UP_SECONDS, 0.75 * task_seconds)


def task_seconds_for(work_seconds: float) -> float:
    """The shortest task, in whole minutes, in which so much time is usable."""
    return 60 * math.ceil(min(work_seconds + WRAP_UP_SECONDS, work_seconds / 0.75) / 60)


def task_seconds(state: RunState, settings: Settings, partition_limit: float | None) -> float:
    """The pack plus a node's limits."""
    if settings.slurm.time:
        return settings.slurm.time
    tree, measure = state.tree, settings.measure
    each: float = decisions.MIN_MEASURE_SECONDS
    if tree.first_measured or measure.timeout:
        each = decisions.measure_seconds(tree, measure)
    node = settings.bfts.timeout_per_node + decisions.repeats(tree, measure) * each
    if tree.first_measured and not tree.is_searching:
        node = max(
            node,
            2
            * (measure.confirm_top + 1)
            * measure.confirm_repeats
            * tree.first_measured.measuring_seconds,
        )
    wanted = task_seconds_for(pack_seconds(settings, state.tasks.queue_wait) + node)
    return min(wanted, partition_limit or math.inf)


def candidates(state: RunState, record: RunRecord) -> int:
    """To confirm: as many as can be measured twice, with the baseline, in the longest task."""
    wanted, first = record.settings.measure.confirm_top, state.tree.first_measured
    longest = record.settings.slurm.time or record.provision.fit.max_task_seconds
    if record.backend == "local" or not longest or not first:
        return wanted
    return min(wanted, max(int(usable_seconds(longest) / (2.5 * first.measuring_seconds)) - 1, 1))


def nodes_ahead(state: RunState, settings: Settings, refill_seconds: float) -> int:
    """Pending nodes beyond the width: enough for the slots that free up while more are planned.

    Each is chosen without the results under way, so there are none where waiting costs little.
    """
    width, node_seconds = settings.bfts.max_parallel_nodes, state.times.mean
    share = refill_seconds / node_seconds if node_seconds else 0
    is_worth_it = width > 1 and share >= WORTH_PLANNING_AHEAD
    for_running = min(math.ceil(2 * width * share), width) if is_worth_it else 0
    # Replacements may start at any moment, several at once, and just after a ticket was taken.
    replacements = len(state.tasks.workers) - seats(settings)
    for_replacements = min(replacements + 1, max(width // 2, 3)) if replacements > 0 else 0
    return max(for_running, for_replacements)


def tasks_wanted(state: RunState, settings: Settings, open_work: int, now: float) -> int:
    """Queued or running. `open_work` counts the tickets that are, or will soon be, with a task."""
    loops = min(open_work, settings.bfts.max_parallel_nodes)
    return math.ceil(loops / settings.slurm.loops_per_task) + _replacements(state, settings, now)


def _replacements(state: RunState, settings: Settings, now: float) -> int:
    """For the tasks that will have left by the time that one queued now can start."""
    wait, tree = state.tasks.queue_wait, state.tree
    if wait < WORTH_QUEUEING_AHEAD or not tree.finished_count:
        return 0
    node_seconds = state.times.mean or settings.bfts.timeout_per_node / 2
    lives = [_life_left(task, settings, node_seconds, now) for task in state.tasks.running]
    leaving = sum(life <= wait for life in lives)
    per_task = settings.slurm.loops_per_task
    covered = per_task * sum(max(math.floor(life / node_seconds), 1) for life in lives)
    uncovered = tree.budget_left + len(tree.unfinished) - covered
    return max(min(leaving, math.ceil(uncovered / per_task)), 0)


def _life_left(task: TaskRecord, settings: Settings, node_seconds: float, now: float) -> float:
    started = task.started_at or now
    life = pack_seconds(settings, started - task.request.at) + node_seconds / 2
    return max(started + min(life, task.limit) - now, 0)
