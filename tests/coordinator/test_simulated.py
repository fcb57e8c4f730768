"""Runs that would take days, or crash in hundreds of places, in simulated time."""

import asyncio

import pytest

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.record import ClusterLimits
from ari_hpc.domain.events import Steering
from ari_hpc.runs.steering import send
from tests.support.cluster import most_at_once
from tests.support.simulator import Simulation

HOUR = 3600


def about(seconds, spread):
    return lambda draw: seconds * draw.lognormvariate(0, spread)


@pytest.fixture
def simulate(tmp_path, monkeypatch, model):
    def simulate(nodes, width, queue_wait=5, node_seconds=60, **settings):
        monkeypatch.undo()
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        settings |= {"bfts__max_total_nodes": nodes, "bfts__max_parallel_nodes": width}
        times = about(queue_wait, 0.2), about(node_seconds, 0.3)
        return Simulation(folder, monkeypatch, model, *times, **settings)

    return simulate


def test_a_wide_search_fills_its_slots_in_a_few_rounds_of_planning(simulate):
    run = simulate(257, 256, node_seconds=600)
    run.run()
    starts = sorted(began for began, _ in run.spans[1:])
    assert starts[-1] - starts[0] < 60, "one call after the other would take 160 s"
    assert len(run.tasks) < 300


def assert_whole(run, nodes=None):
    state = run.state
    assert state == run.live_state, "the journal gives the live state"
    assert state.ending.state == "finished"
    assert sorted(atomic.names_in(run.paths.nodes)) == sorted(state.tree.nodes)
    assert set(run.finished.values()) == {1}, "no node is finished twice"
    assert all(task.ended is not None for task in run.tasks), "no job is left"
    assert most_at_once(run.spans) <= state.tree.rules.max_parallel_nodes
    assert state.tree.confirmation
    if nodes:
        assert len(state.tree.nodes) == len(run.finished) == nodes


def test_a_crash_at_every_write(simulate):
    def small():
        return simulate(4, 2, queue_wait=2, node_seconds=10, slurm__pack="15s")

    writes = small().run()
    assert writes > 100
    for crash_after in range(writes):
        run = small()
        run.run(crash_after)
        assert_whole(run, 4)
    print(f"crashed at each of {writes} writes")


@pytest.mark.parametrize("width", [4, 16])
def test_six_hour_queue_waits_waste_no_granted_time(simulate, width):
    run = simulate(30 * width, width, queue_wait=6 * HOUR, node_seconds=40 * 60)
    run.run()
    assert_whole(run, 30 * width)
    share = sum(end - start for start, end in run.spans) / run.granted_seconds
    print(
        f"{share:.1%} of granted time in nodes; {len(run.tasks)} tasks; {run.loop.now / HOUR:.0f} h"
    )
    assert share >= 0.9
    assert run.found_pool_empty == 0
    assert run.loop.now < 42 * HOUR, "replacements are queued ahead"
    assert run.queries <= run.loop.now / 30 + 2


def test_a_node_that_is_cut_short_runs_again_at_no_cost(simulate):
    run = simulate(40, 2, node_seconds=200, slurm__time="10m", bfts__max_attempts=1)
    run.run()
    assert_whole(run, 40)
    assert any(node.attempt > 1 for node in run.state.tree.nodes.values())
    assert {node.status for node in run.state.tree.nodes.values()} == {"success"}


@pytest.mark.parametrize("hours", [1, 3.3, 20])
@pytest.mark.parametrize("queue_wait", [5, 900])
def test_core_hours_are_used_up_and_never_overshot(simulate, hours, queue_wait):
    run = simulate(
        10_000, 4, queue_wait, 120, fit=ClusterLimits(task_cpus=2), budget__core_hours=hours
    )
    run.run()
    assert_whole(run)
    assert 0.7 * hours < 2 * run.granted_seconds / HOUR <= hours
    assert "core_hours" in run.stop.cause


def test_gpu_hours_too(simulate):
    run = simulate(10_000, 4, slurm__gpus=2, budget__gpu_hours=2)
    run.run()
    assert_whole(run)
    assert 1.4 < 2 * run.granted_seconds / HOUR <= 2


def test_the_wall_time_leaves_room_for_the_confirmation(simulate):
    run = simulate(10_000, 4, node_seconds=300, budget__wall="30m")
    run.run()
    assert_whole(run)
    assert 1700 < run.state.wall_seconds <= 1800


def test_a_pause_holds_queued_tasks_and_the_width_can_change(simulate):
    run = simulate(60, 2, queue_wait=600, node_seconds=300)
    seen = {}

    async def steer():
        for moment, wish in [
            (700, Steering(pause=True)),
            (5000, Steering(pause=False, settings={"bfts.max_parallel_nodes": "6"})),
        ]:
            await asyncio.sleep(moment - run.loop.now)
            seen[moment] = len(run.spans), sorted((task.state, task.is_held) for task in run.tasks)
            send(run.paths, wish, wait=False)

    run.run(alongside=steer)
    assert_whole(run, 60)
    finished, tasks = seen[5000]
    assert finished <= seen[700][0] + 1
    assert set(tasks) == {("COMPLETED", False), ("PENDING", True)}
    assert most_at_once(run.spans) == 6
    assert max(run.state.tasks.waits) < 1500, "being held is no queue wait"


@pytest.mark.parametrize(("fault", "attempts"), [("late", 1), ("cut off", 2)])
def test_a_report_that_is_late_or_cut_off_affects_its_node_alone(simulate, fault, attempts):
    run = simulate(6, 2, slurm__pack=0)

    def leave_report(file, report):
        if not file.parent.name.startswith("node_0002@1@"):
            atomic.write_model(file, report)
        elif fault == "late":
            run.loop.call_later(45, atomic.write_model, file, report)
        else:
            file.write_text(report.model_dump_json()[:200])

    run.leave_report = leave_report
    run.run()
    assert run.finished == {
        name: attempts if name == "node_0002" else 1 for name in run.state.tree.nodes
    }
    assert {node.status for node in run.state.tree.nodes.values()} == {"success"}


@pytest.mark.parametrize(
    ("state", "failure", "earliest"),
    [
        ("OUT_OF_MEMORY", "memory", 0),
        ("NODE_FAIL", None, 0),
        ("PENDING", None, 0),
        ("NAPPING", None, 900),
    ],
)
def test_a_task_that_dies_in_silence(simulate, state, failure, earliest):
    run = simulate(3, 1, node_seconds=300, bfts__max_expansions_per_node=1)

    async def strike():
        await asyncio.sleep(100)
        [task] = run.tasks
        task.state = state
        task.ended = run.loop.now if state in ("OUT_OF_MEMORY", "NODE_FAIL") else None
        task.kill()

    run.run(alongside=strike)
    _, struck, last = run.state.tree.nodes.values()
    assert (struck.result.failure, struck.attempt) == (failure, 1 if failure else 2)
    assert (last.label, last.status) == ("debug" if failure else "improve", "success")
    assert run.tasks[1].began > 100 + earliest
    assert all(task.ended is not None for task in run.tasks), "only the coordinator retries"


def test_a_budget_is_spread_over_fewer_tasks_rather_than_over_too_short_ones(simulate):
    run = simulate(
        999, 16, node_seconds=30 * 60, fit=ClusterLimits(task_cpus=8), budget__core_hours=60
    )
    run.run()
    assert run.out_of_time <= 1
    assert len(run.finished) >= 10


def test_tasks_that_left_while_the_coordinator_was_away_are_charged_what_they_used(simulate):
    run = simulate(60, 4, budget__core_hours=12)
    run.run(crash_after=400, absence=3 * HOUR)
    assert_whole(run, 60)
    assert run.granted_seconds <= run.state.core_seconds < 1.1 * run.granted_seconds


@pytest.mark.parametrize("state", ["OUT_OF_MEMORY", "TIMEOUT"])
def test_tasks_that_never_get_to_work_are_not_submitted_for_ever(simulate, state):
    run = simulate(9, 1)

    async def die(task, request):
        task.state, task.ended = state, run.loop.now + 1

    run._wait_and_serve = die
    run.run()
    assert (len(run.tasks), state in run.stop.cause) == (3, True)
