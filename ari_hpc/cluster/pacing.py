"""How many nodes and tasks to keep ready, and how long a task stays. Pure functions."""

import math

from ari_hpc.checkpoint.pool import PoolStatus
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.state import RunState, TaskRecord
from ari_hpc.search import decisions
from ari_hpc.settings.schema import Settings

IDLE_SECONDS = 30
WORTH_QUEUEING_AHEAD = 60  # seconds of queue wait
WORTH_PLANNING_AHEAD = 0.01  # the share of a slot's time that waiting for a direction would cost
WRAP_UP_SECONDS = 120  # of a task's time, for starting and for handing in


def gap_seconds(unfinished: int) -> float:
    """Returns the least time between two passes over all open work, which a wide run needs."""
    return max(unfinished - 32, 0) / 1500  # none up to 32, and a second for each further 1,500


def worker_slots(settings: Settings) -> int:
    return math.ceil(settings.bfts.max_parallel_nodes / settings.slurm.loops_per_task)


def pack_seconds(settings: Settings, queue_wait: float) -> float:
    return max(settings.slurm.pack, queue_wait) if settings.slurm.pack else 0


def takes_more(
    settings: Settings, status: PoolStatus, age: float, time_left: float, queue_wait: float
) -> bool:
    return age < pack_seconds(settings, queue_wait) and time_left > status.longest_seconds


def gives_way(settings: Settings, age: float, queue_wait: float) -> bool:
    """Says whether a task leaves its slot to a replacement that has started early."""
    return age > pack_seconds(settings, queue_wait) / 2


def idle_seconds(status: PoolStatus, queue_wait: float) -> float:
    """Returns how long a task waits for a ticket before it leaves."""
    worth_waiting = queue_wait / 10 if status.more_to_come else 0
    return max(IDLE_SECONDS, 2 * status.refill_seconds, worth_waiting)


def usable_seconds(task_seconds: float) -> float:
    return max(task_seconds - WRAP_UP_SECONDS, 0.75 * task_seconds)


def task_seconds_for(work_seconds: float) -> float:
    """Returns the shortest time limit, in whole minutes, of which so much is usable."""
    return 60 * math.ceil(min(work_seconds + WRAP_UP_SECONDS, work_seconds / 0.75) / 60)


def task_seconds(state: RunState, settings: Settings, partition_limit: float | None) -> float:
    """Returns a new task's time limit: `slurm.pack` plus the limits of one node."""
    if settings.slurm.time:
        return settings.slurm.time
    tree, measure = state.tree, settings.measure
    each: float = decisions.MIN_MEASURE_SECONDS
    if tree.first_measured or measure.timeout:
        each = decisions.measure_seconds(tree, measure)
    node = settings.bfts.timeout_per_node + decisions.repeats(tree, measure) * each
    if tree.first_measured and not tree.is_searching:
        measurements = (measure.confirm_top + 1) * measure.confirm_repeats
        node = max(node, 2 * measurements * tree.first_measured.measuring_seconds)
    wanted = task_seconds_for(pack_seconds(settings, state.tasks.queue_wait) + node)
    return min(wanted, partition_limit or math.inf)


def confirmation_size(state: RunState, record: RunRecord) -> int:
    """Returns how many nodes can safely be measured twice, with the baseline, in one task."""
    wanted, first = record.settings.measure.confirm_top, state.tree.first_measured
    longest = record.settings.slurm.time or record.limits.max_task_seconds
    if record.backend == "local" or not longest or not first:
        return wanted
    return min(wanted, max(int(usable_seconds(longest) / (2.5 * first.measuring_seconds)) - 1, 1))


def nodes_ahead(state: RunState, settings: Settings, refill_seconds: float) -> int:
    """Returns how many nodes to plan beyond the width, for slots that free up in the meantime.

    Planning ahead goes by older results, so it is done only where waiting is costly.
    """
    width, node_seconds = settings.bfts.max_parallel_nodes, state.times.mean
    share = refill_seconds / node_seconds if node_seconds else 0
    is_worth_it = width > 1 and share >= WORTH_PLANNING_AHEAD
    for_running = min(math.ceil(2 * width * share), width) if is_worth_it else 0
    # Replacements may start at any moment, several at once, and just after a ticket was taken.
    replacements = len(state.tasks.workers) - worker_slots(settings)
    for_replacements = min(replacements + 1, max(width // 2, 3)) if replacements > 0 else 0
    return max(for_running, for_replacements)


def tasks_wanted(state: RunState, settings: Settings, unfinished: int, now: float) -> int:
    """Returns how many tasks should be queued or running, for so many tickets."""
    loops = min(unfinished, settings.bfts.max_parallel_nodes)
    return math.ceil(loops / settings.slurm.loops_per_task) + _replacements(state, settings, now)


def _replacements(state: RunState, settings: Settings, now: float) -> int:
    """Counts the tasks that will have left by the time that one queued now can start."""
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
