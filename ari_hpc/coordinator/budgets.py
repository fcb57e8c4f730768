"""Sets budgets aside before they are spent, so that none is overshot. Pure functions."""

import math

from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.state import RunState
from ari_hpc.cluster import pacing
from ari_hpc.domain.events import Grant
from ari_hpc.llm import tokens
from ari_hpc.search.node import Node

# Shares of a node's tokens. What its loop leaves goes to its judge.
PLANNER_SHARE = 0.2
LOOP_SHARE = 0.6
RESEARCH_SHARE = 0.1  # of the run's tokens, for ideas, the contract and decisions at a stall
LATER_SHARES = {"search": 0, "paper": 0.15, "ors": 0.3}  # of the run's tokens, by the last stage
PAPER_SECONDS = 900  # of the head job
PROMPT_BYTES = 2000  # about what a prompt holds besides the goal
SMALLEST_NODE_BYTES = 100_000
SANDBOX_SECONDS = 0.5
CONFIRMATION_SETUP_SECONDS = 10
MOST_FOR_CONFIRMATION = 0.25


def smallest_token_grant(record: RunRecord) -> int:
    return round((tokens.at_most(record.experiment.text) + PROMPT_BYTES) / PLANNER_SHARE)


def research_tokens_left(state: RunState, record: RunRecord) -> float:
    if (total := record.settings.budget.tokens) is None:
        return math.inf
    share = RESEARCH_SHARE * total if record.settings.ideas.count else 0
    return max(int(share) - state.tokens.of("scientist"), 0)


def _tokens_for_nodes(state: RunState, record: RunRecord) -> int | None:
    if (total := record.settings.budget.tokens) is None:
        return None
    for_paper = LATER_SHARES[record.settings.stages.until] * total
    return int(
        total - state.tokens.of("scientist") - research_tokens_left(state, record) - for_paper
    )


def node_grant(state: RunState, record: RunRecord) -> Grant | str:
    """Returns a free slot's share of what is free, or else says which budget is spent."""
    budget, tree = record.settings.budget, state.tree
    held = [work.grant for work in tree.unfinished.values() if isinstance(work, Node)]
    slots = max(min(record.settings.bfts.max_parallel_nodes - len(held), tree.budget_left), 1)
    shares: dict[str, int] = {}
    for_research = state.tokens.of("scientist")
    for_nodes = _tokens_for_nodes(state, record)
    for field, key, total, spent, smallest in (
        (
            "tokens",
            "tokens",
            for_nodes,
            state.tokens.total - for_research,
            smallest_token_grant(record),
        ),
        ("bytes", "disk", budget.disk, state.stored_bytes, SMALLEST_NODE_BYTES),
    ):
        if total is not None:
            free = total - spent - sum(getattr(grant, field) or 0 for grant in held)
            # Less than a usual node takes would only pay for one that cannot finish.
            usual = max(smallest, 2 * spent // max(tree.finished_count, 1))
            if free < (usual if held else smallest):
                return f"`budget.{key}` is spent"
            shares[field] = min(max(free // slots, usual), free)
    return Grant(**shares)


def share(grant: Grant, part: float) -> float:
    return math.inf if grant.tokens is None else part * grant.tokens


def confirmation_seconds(state: RunState, record: RunRecord) -> float:
    measure, first = record.settings.measure, state.tree.first_measured
    if not measure.confirm_top:
        return 0
    each = (first.measuring_seconds if first else 0) + SANDBOX_SECONDS
    return CONFIRMATION_SETUP_SECONDS + (measure.confirm_top + 1) * measure.confirm_repeats * each


def affordable_seconds(
    state: RunState, record: RunRecord, count: int, *, is_last: bool = False
) -> float:
    """Returns the whole minutes that each of `count` more tasks can get, in seconds.

    The head job is paid for meanwhile, and some is kept back unless nothing will follow.
    """
    budget, until, tasks = record.settings.budget, record.settings.stages.until, state.tasks
    is_confirming = not state.tree.budget_left and not state.tree.has_unfinished_nodes
    # A confirmation and a reproduction may follow. The reproduction measures less.
    later_tasks = sum([not is_confirming, until == "ors"])
    later_seconds = later_tasks * pacing.task_seconds_for(confirmation_seconds(state, record))
    paper_seconds = 0 if until == "search" else PAPER_SECONDS
    most_kept = MOST_FOR_CONFIRMATION / 2 if is_confirming else MOST_FOR_CONFIRMATION
    cores_taken = state.core_seconds + tasks.reserved_core_seconds
    gpus_taken = tasks.gpu_seconds + tasks.reserved_gpu_seconds
    longest = math.inf
    for hours, taken, per_task, for_head in (
        (budget.core_hours, cores_taken, record.limits.task_cpus, state.head_cpus),
        (budget.gpu_hours, gpus_taken, record.settings.slurm.gpu_count, 0),
    ):
        if hours is not None and per_task:
            wanted = later_seconds * (per_task + for_head) + paper_seconds * for_head
            kept = 0 if is_last else min(wanted, most_kept * 3600 * hours)
            longest = min(longest, (3600 * hours - taken - kept) / (count * per_task + for_head))
    return 60 * math.floor(longest / 60) if longest < math.inf else longest


def shrink_to_fit(
    state: RunState, record: RunRecord, count: int, seconds: float
) -> tuple[int, float]:
    """Fits tasks to the budget: it shortens them while a node still fits, and then drops some."""
    settings, tree, times = record.settings, state.tree, state.times
    timeout = settings.bfts.timeout_per_node
    ample = pacing.task_seconds_for(min(2 * times.longest, timeout) if times.count else timeout / 2)
    # What later tasks and sub-jobs will need is not given to the first.
    vacant = min(pacing.worker_slots(settings) - len(state.tasks.workers), tree.budget_left + count)
    to_come = max(vacant, count) * (1 + settings.slurm.sub_jobs)
    fair = min(max(affordable_seconds(state, record, to_come), ample), seconds)
    while count and affordable_seconds(state, record, count) < fair:
        count -= 1
    if count or state.tasks.workers:
        return count, fair
    last = affordable_seconds(state, record, 1)
    needed = max(times.longest, 1) if tree.has_unfinished_nodes else 1
    return (1 if last >= pacing.task_seconds_for(needed) else 0), last


def wall_left(state: RunState, record: RunRecord, now: float) -> float:
    wall = record.settings.budget.wall
    since_last_event = 0 if state.paused else max(now - state.last_event_at, 0)
    return wall - state.wall_seconds - since_last_event if wall else math.inf


def search_time_left(state: RunState, record: RunRecord, now: float) -> float:
    most = MOST_FOR_CONFIRMATION * (record.settings.budget.wall or 0)
    return wall_left(state, record, now) - min(confirmation_seconds(state, record), most)


def search_deadline(state: RunState, record: RunRecord) -> float | None:
    """Returns when nodes are called off, unless a pause or more budget moves that."""
    left = search_time_left(state, record, state.last_event_at)
    return round(state.last_event_at + left, 1) if math.isfinite(left) else None
