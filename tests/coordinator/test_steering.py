"""Steering and budgets, on this machine."""

import threading

from tests.support.authors import Author, part_of
from tests.support.lab import eventually, settings


def test_a_live_run_takes_hints_parents_a_pause_and_more_budget(lab):
    may_go_on = threading.Event()

    def script(n):
        if n == 2:
            may_go_on.wait(100)
        return [f"echo {n} >value.txt"]

    lab.model.script = script
    process = lab.start("run", lab.experiment, *settings(4, 1))
    eventually(lambda: len(lab.model.asked("planner")) == 2)
    run = lab.checkpoint.name
    lab.call("steer", run, "--pause")
    may_go_on.set()
    eventually(lambda: len(lab.reports()) == 3)
    assert lab.json("status")["state"] == "paused"
    assert "cannot change" in lab.call("steer", run, *settings(slurm__cpus=9), code=2).stderr
    assert "already has 3" in lab.call("steer", run, *settings(2), code=2).stderr
    lab.call(
        "steer",
        run,
        "--hint",
        "Try {{ odd }} numbers.",
        "--expand",
        "1",
        "--forbid",
        "2",
        *settings(5),
    )
    assert len(lab.events("node_reserved")) == 3, "nothing starts during a pause"
    lab.call("resume")
    assert process.wait() == 0
    assert [report["parent_id"] for report in lab.reports()[3:]] == ["node_0001", "node_0003"]
    for role in ("planner", "agent"):
        assert "Try {{ odd }} numbers." in lab.model.asked(role)[-1]["messages"][1]["content"]
    assert "has finished" in lab.call("steer", run, "--pause", code=2).stderr


def test_a_token_budget_is_not_overshot_even_by_loops_without_end(lab):
    spent = []
    answer = lab.model.answer

    def counted(request):
        usage = {
            "prompt_tokens": len(str(request)) // 3,
            "completion_tokens": min(300, request.get("max_tokens", 300)),
        }
        spent.append(sum(usage.values()))
        return {**answer(request), "usage": usage}

    lab.model.answer = counted
    lab.model.script = lambda n: [f"echo {n} >value.txt"] * 1000
    assert "`budget.tokens` is spent" in lab.run(1000, 3, budget__tokens="100k").stdout
    assert 80_000 < sum(spent) <= 100_000
    assert lab.json("usage")["tokens"] == {"spent": sum(spent), "budget": 100_000}
    assert lab.json("status")["verdict"] == "improved"
    before = len(lab.reports())
    lab.call("resume", *settings(budget__tokens="130k"))
    assert len(lab.reports()) > before
    assert sum(spent) <= 130_000


def test_a_disk_budget_is_not_overshot(lab):
    lab.model.script = lambda n: [
        f"echo {n} >value.txt; head -c 200000 /dev/urandom | tee table >x.log"
    ]
    assert "`budget.disk` is spent" in lab.run(1000, 2, budget__disk="2M").stdout
    files = {
        f.stat().st_ino: f.stat().st_size for f in lab.checkpoint.glob("nodes/**/*") if f.is_file()
    }
    assert 1.5 * 1024**2 < sum(files.values()) <= 2 * 1024**2


def test_a_search_that_has_gone_on_to_its_paper_cannot_be_steered(lab):
    author, is_writing, may_go_on = Author(lab), threading.Event(), threading.Event()

    def answer(request):
        if part_of(request):
            is_writing.set()
            may_go_on.wait(100)
        return author.answer(request)

    lab.model.intercept = answer
    lab.start("run", lab.experiment, "--until", "paper", *settings(2))
    assert is_writing.wait(100)
    assert "is over" in lab.call("steer", lab.checkpoint, *settings(9), code=2).stderr
    may_go_on.set()
