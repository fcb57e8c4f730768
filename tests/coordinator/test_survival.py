"""What a run on this machine survives."""

import json
import os
import shutil
import signal

import pytest

from ari_scheduler.processes import Process
from tests.support.lab import FRONT_MATTER, eventually, settings
from tests.support.scripted_model import completion, kind_of


def slow(lab, seconds=0.5):
    lab.model.script = lambda n: [f"echo {n} >value.txt; sleep {seconds}"]


def workers(lab):
    listings = lab.checkpoint.glob("logs/*.processes")
    return [entry["pid"] for file in listings for entry in json.loads(file.read_text())]


def are_gone(pids):
    return not any(Process.of(pid).is_running_here() for pid in pids)


def assert_whole(lab, nodes):
    assert [report["status"] for report in lab.reports()] == ["success"] * nodes
    assert lab.json("status")["state"] == "finished"
    eventually(lambda: are_gone(workers(lab)), 20)


def test_a_killed_coordinator_loses_and_repeats_nothing(lab):
    slow(lab)
    process = lab.start("run", lab.experiment, *settings(14, 3))
    for finished in (3, 8):
        eventually(lambda count=finished: len(lab.reports()) >= count)
        process.kill()
        process.wait()
        assert lab.json("status")["state"] == "interrupted"
        process = lab.start("resume")
    assert process.wait() == 0
    assert_whole(lab, 14)
    assert len(lab.model.loops_begun) == 13


def test_a_second_coordinator_refuses(lab):
    (lab.path / "big disk").mkdir()
    (lab.path / "checkpoints").symlink_to("big disk")
    slow(lab, 200)
    lab.start("run", lab.experiment, *settings(2))
    eventually(lambda: lab.model.loops_begun)
    assert "is running" in lab.call("resume", code=2).stderr
    assert "still has jobs" in lab.call("delete", lab.checkpoint, code=2).stderr


@pytest.mark.parametrize("how", ["cancel", "ctrl-c", "cancel after a crash"])
def test_cancelling_ends_every_task_and_costs_no_node(lab, how):
    slow(lab, 200)
    process = lab.start("run", lab.experiment, *settings(3, 2, bfts__max_attempts=1))
    eventually(lambda: len(lab.model.loops_begun) == 2)
    if how != "cancel":
        process.send_signal(signal.SIGINT if how == "ctrl-c" else signal.SIGKILL)
        process.wait()
    if how != "ctrl-c":
        lab.call("cancel", lab.checkpoint)
    assert process.wait() != 0
    assert are_gone(workers(lab))
    status = lab.json("status")
    assert (status["state"], status["nodes"]["pending"]) == ("cancelled", 2)
    slow(lab, 0)
    lab.call("resume")
    assert_whole(lab, 3)


def test_the_node_of_a_killed_task_runs_again_at_no_cost(lab):
    slow(lab, 200)
    process = lab.start("run", lab.experiment, *settings(2, 1))
    eventually(lambda: lab.model.loops_begun)
    slow(lab, 0)
    os.kill(workers(lab)[0], signal.SIGKILL)
    assert process.wait() == 0
    assert_whole(lab, 2)
    assert lab.model.loops_begun == [1, 1]


def test_a_node_that_always_fails_its_server_is_given_up_and_its_siblings_go_on(lab):
    refusal = 400, {"error": {"message": "Flagged by the content filter"}}
    lab.model.intercept = lambda r: kind_of(r) == "agent" and "Idea 1" in str(r) and refusal
    lab.run(3, 2)
    assert [report["failure"] for report in lab.reports()] == [None, "lost", None]
    assert len(lab.events("work_retried")) == 2
    assert lab.file(1, "work/value.txt").read_text() == "0.5\n"


@pytest.mark.parametrize("role", ["agent", "planner", "judge"])
def test_a_spent_quota_pauses_the_run_and_loses_no_work(lab, role):
    spent = 429, {"error": {"code": "insufficient_quota"}}
    lab.model.intercept = lambda r: kind_of(r) == role and len(lab.reports()) == 2 and spent
    assert "Top up" in lab.run(3, code=1).stderr
    assert lab.json("status")["state"] == "paused"
    assert are_gone(workers(lab))
    lab.model.intercept = lambda _: None
    lab.call("resume")
    assert_whole(lab, 3)
    assert lab.model.loops_begun == [1, 2]


def test_a_useless_planner_or_judge_stops_nothing_and_scores_no_zero(lab):
    lab.model.intercept = lambda r: kind_of(r) == "judge" and completion({"content": "Lovely!"})
    lab.run(2)
    assert lab.reports()[1]["metrics"] == {"score": 1}
    lab.model.intercept = lambda r: kind_of(r) == "planner" and completion({"content": "Hm."})
    lab.call("resume", *settings(3))
    assert "most likely to advance" in lab.reports()[2]["original_direction"]


def test_a_moved_and_finished_run_takes_more_budget(lab):
    lab.run(2, llm__model="chosen")
    old = lab.checkpoint
    shutil.copytree(old, old.with_name("20990101000000_moved"), symlinks=True)
    lab.call("delete", old.name)
    shutil.rmtree(lab.experiment)
    asked = len(lab.model.requests)
    assert "node_0001" in lab.call("resume").stdout
    assert len(lab.model.requests) == asked
    assert "cannot change" in lab.call("resume", *settings(measure__relative=True), code=2).stderr
    lab.call("resume", *settings(4))
    assert_whole(lab, 4)
    status = lab.json("status")
    assert (status["best"]["node_id"], status["verdict"]) == ("node_0003", "improved")
    assert {request["model"] for request in lab.model.requests} == {"chosen"}


def test_one_resume_is_enough_after_an_outage_that_hit_many_nodes(lab):
    lab.model.intercept = lambda r: kind_of(r) == "agent" and (402, {"error": "No balance"})
    lab.run(5, 4, code=1)
    lab.model.intercept = lambda _: None
    lab.call("resume")
    assert_whole(lab, 5)


def test_a_judge_that_can_rank_nothing_pauses_a_run_without_a_metric(lab):
    lab.describe("evaluate: sh /evaluator/score.sh")
    lab.model.intercept = lambda r: kind_of(r) == "judge" and completion({"content": "Lovely!"})
    assert "llm.judge_model" in lab.run(20, code=1).stderr
    assert len(lab.reports()) == 3


def test_the_days_after_a_crash_are_not_charged_to_the_wall_time(lab):
    slow(lab)
    process = lab.start("run", lab.experiment, *settings(5, 1, budget__wall="1h"))
    eventually(lambda: len(lab.reports()) >= 2)
    process.kill()
    process.wait()
    journal = lab.checkpoint / "journal.jsonl"
    events = map(json.loads, journal.read_text().splitlines())
    journal.write_text("".join(json.dumps(e | {"at": e["at"] - 86400}) + "\n" for e in events))
    lab.call("resume")
    assert_whole(lab, 5)
    assert 1 < lab.json("usage")["wall_seconds"]["spent"] < 300


def test_a_large_answer_of_the_baseline_stays_an_output_when_it_has_been_dropped(lab):
    lab.describe(f"{FRONT_MATTER}\nrun: head -c 11000000 /dev/zero >answer.bin")
    lab.model.script = lambda n: [f"echo {n} | tee value.txt >answer.bin"]
    lab.run(3, files__keep_outputs=0, slurm__pack=0, measure__confirm_top=0)
    assert not lab.file(0, "measured/answer.bin").exists()
    assert [report["files_changed"]["added"] for report in lab.reports()] == [[]] * 3
