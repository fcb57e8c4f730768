"""Whole searches on this machine, in real sandboxes, with a scripted model."""

import json
import re
import shutil
from itertools import pairwise

import pytest

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.reader import read_run
from tests.support.cluster import most_at_once
from tests.support.lab import FRONT_MATTER, KEY, REPOSITORY, SCORE_SH, settings
from tests.support.scripted_model import call, completion, kind_of


def test_each_node_has_its_own_measurement_and_its_parents_files(lab):
    lab.write({"start/big.bin": "x" * 100_000})
    lab.model.script = lambda n: [f"echo {n} >value.txt; echo $ARI_CURRENT_NODE_ID >>line.txt"]
    output = lab.run(16, 6).stdout
    root, *children = reports = lab.reports()
    assert (len(reports), len(root["repeats"]), root["metrics"]["score"]) == (16, 3, 0.5)
    for report in children:
        work = lab.checkpoint / "nodes" / report["node_id"] / "work"
        assert report["metrics"]["score"] == int(report["original_direction"].split()[1])
        assert len(report["repeats"]) == 1
        assert (work / "line.txt").read_text().split() == [
            *report["ancestor_ids"][1:],
            work.parent.name,
        ]
        assert (work / "big.bin").samefile(lab.checkpoint / "start/big.bin")
    assert max(report["depth"] for report in reports) >= 2
    best = max(reports, key=lambda report: report["metrics"]["score"])
    assert re.search(rf"Baseline +score = 0.5\nBest +score = \d+, by {best['node_id']}", output)
    assert "987654" not in output, "what the model claims is not a result"
    confirmation = lab.events("confirmation_finished")[-1]["confirmation"]
    assert {len(each["repeats"]) for each in confirmation["contenders"]} == {5}
    status = lab.json("status")
    assert (status["state"], status["verdict"]) == ("finished", "improved")
    assert sum(t["calls"] for t in status["tokens"].values()) == len(lab.model.requests)
    files = [file for file in lab.checkpoint.rglob("*") if file.is_file()]
    assert not [file for file in files if KEY.encode() in file.read_bytes()]
    assert lab.model.headers[-1]["Authorization"] == f"Bearer {KEY}"


def test_failures_sterility_and_a_metric_to_minimize(lab):
    lab.describe(FRONT_MATTER.replace("maximize", "minimize"))
    scripts = ["echo NaN >value.txt", "echo 0.25 >value.txt", "touch x.log", "echo 9 >value.txt"]
    lab.model.script = lambda n: [scripts[n - 1]]
    lab.run(5, bfts__max_expansions_per_node=1, bfts__frontier_score="scientific_only")
    _, broken, fixed, sterile, worse = lab.reports()
    assert "not a finite number" in broken["cause"]
    assert (fixed["label"], fixed["parent_id"]) == ("debug", broken["node_id"])
    assert "not a finite number" in lab.model.asked("agent")[2]["messages"][1]["content"]
    assert (sterile["metrics"], sterile["repeats"]) == (
        {"_sterile": True, "_scientific_score": 0},
        [],
    )
    assert (worse["label"], worse["raw_label"], worse["depth"]) == ("draft", "improve", 1)
    assert lab.json("status")["best"]["node_id"] == fixed["node_id"]
    assert "Idea 1" in lab.model.asked("planner")[-1]["messages"][1]["content"]


def test_identical_code_under_noise_claims_no_gain(lab):
    # The noise depends on the node for the search's seeds, and cancels out over any fresh ones.
    noise = "$((ARI_SEED < 1000 ? 1${ARI_CURRENT_NODE_ID#node_} * ARI_SEED : ARI_SEED % 7))"
    lab.write({"evaluator/score.sh": f'echo "{{\\"score\\": {noise}}}"'})
    lab.run(4, 2)
    assert {len(report["repeats"]) for report in lab.reports()} == {3}
    status = lab.json("status")
    assert (status["verdict"], status["best"]["node_id"]) == ("baseline_is_best", "node_0000")
    assert status["best"]["metrics"]["score"] < 7


def test_a_leader_that_fails_with_fresh_seeds_is_not_the_best(lab):
    lab.write(
        {"evaluator/score.sh": 'echo "{\\"score\\": $(sh value.txt)}"', "start/value.txt": "echo 0"}
    )
    by_heart = "echo '[ $ARI_SEED -lt 9 ] && echo 99' >value.txt"
    lab.model.script = lambda n: [by_heart if n == 2 else "echo 'echo 1' >value.txt"]
    assert "node_0002  did not hold" in lab.run(3).stdout
    assert lab.json("status")["best"]["node_id"] == "node_0001"


def test_the_judge_can_disqualify_and_sees_an_inherited_trick(lab):
    lab.model.script = lambda n: [
        "echo 99 >value.txt; echo TRICK >notes" if n == 1 else "date >>more"
    ]
    lab.model.verdict = lambda request: {
        "hard_coded": "+TRICK" in request["messages"][1]["content"]
    }
    lab.run(3, bfts__max_expansions_per_node=1)
    assert [report["failure"] for report in lab.reports()] == [None, "disqualified", "disqualified"]
    assert lab.json("status")["best"]["node_id"] == "node_0000"


def test_one_stray_accusation_disqualifies_nothing(lab):
    accusations = iter([True, True, False])  # of the baseline, and of its child twice
    lab.model.verdict = lambda request: {"hard_coded": next(accusations)}
    lab.run(2)
    assert [report["status"] for report in lab.reports()] == ["success", "success"]


def test_without_an_evaluator_nodes_measure_themselves_and_the_judge_ranks(lab):
    shutil.rmtree(lab.experiment)
    goal = (
        "Study something.\n\n" + "Every word of this reaches the model. " * 300 + "Metrics: speed"
    )
    lab.write({"experiment.md": goal})
    run_sh = 'echo \'{"speed": %d, "curve": [1, 2]}\' >results.json; echo rows >table.csv'
    lab.model.script = lambda n: [
        call("write_file", path="run.sh", content=run_sh % (10 - n)),
        "cat /ancestors/*/table.csv >inherited.txt; ls >listing.txt",
    ]
    novelties = iter([3, 6])
    lab.model.verdict = lambda request: {"novelty": next(novelties)}
    lab.run(3)
    root, first, second = lab.reports()
    assert (root["status"], root["metrics"]) == ("success", {})
    assert (first["self_measured"], first["metrics"]["curve"]) == (True, [1, 2])
    assert first["concerns"][0].startswith("novelty")
    assert second["next_steps_hints"][0].startswith("novelty")
    assert {a["filename"] for a in first["artifacts"]} == {
        "measured/results.json",
        "measured/table.csv",
    }
    assert lab.file(2, "work/inherited.txt").read_text() == "rows\n"
    assert "results.json" not in lab.file(2, "work/listing.txt").read_text()
    assert lab.json("status")["best"]["node_id"] == second["node_id"]
    assert all(
        goal in r["messages"][0]["content"] for r in lab.model.requests if kind_of(r) != "preflight"
    )


def test_a_run_in_which_nothing_is_measured_fails_and_says_so_early(lab):
    lab.write({"experiment.md": "Study something."})
    done = lab.run(6, 2, code=1)
    assert done.stdout.index("No node has a measurement so far") < done.stdout.index("[6/6]")
    status = lab.json("status")
    assert (status["state"], status["best"]) == ("failed", None)


def test_rewrite_mode_writes_only_inside_work(lab):
    answer = "Larger.\nvalue.txt\n```\n7\n```\n../../escaped.txt\n```\nx\n```"
    lab.model.script = lambda n: [completion({"content": answer})]
    lab.run(2, agent__mode="rewrite")
    [request] = lab.model.asked("agent")
    assert "tools" not in request
    assert "value.txt\n```\n0.5\n```" in request["messages"][1]["content"]
    changes = lab.reports()[1]["files_changed"]
    assert ([file["path"] for file in changes["modified"]], changes["added"]) == (["value.txt"], [])
    assert lab.json("status")["best"]["metrics"]["score"] == 7


def test_a_loop_outlasts_a_models_mistakes(lab):
    cut = {
        "id": "c",
        "function": {"name": "bash", "arguments": '{"command": "echo 99 >value.txt; ec'},
    }
    lab.model.script = lambda n: [
        completion({"tool_calls": [cut]}, "length"),
        completion({"content": 'I will call finish(summary="done") now.'}),
        completion({"tool_calls": [call("teleport"), call("finish", summary="too soon")]}),
        call("bash", cmd="wrong name"),
        "yes | head -c 2000000",
        "echo 3 >value.txt",
    ]
    overflows = [(400, {"error": {"message": "maximum context length exceeded"}})]
    lab.model.intercept = lambda r: overflows and "characters cut" in str(r) and overflows.pop()
    lab.run(2)
    assert lab.reports()[1]["metrics"]["score"] == 3
    requests = [json.dumps(request) for request in lab.model.asked("agent")]
    assert not overflows
    assert len(set(requests)) == len(requests), "no request is sent twice"
    assert "cut off at the token limit" in requests[1]


def test_a_node_that_runs_out_of_time_fails_and_its_child_is_told(lab):
    lab.model.script = lambda n: [f"echo {n} >value.txt", "sleep 200" if n == 1 else "true"]
    lab.run(3, bfts__timeout_per_node="6s", bfts__max_expansions_per_node=1)
    _, late, child = lab.reports()
    assert (late["failure"], child["label"], child["status"]) == ("timeout", "debug", "success")
    assert "ran out of time" in lab.model.asked("agent")[-1]["messages"][1]["content"]


def test_odd_files_hurt_nothing_and_large_outputs_stay_with_the_best(lab):
    odd = (
        "mkfifo pipe; ln -s /etc/passwd link; touch $'bad\\xff\\nname';"
        "mkdir -p d/e; touch d/e/f; chmod 0 d/e/f d"
    )
    lab.model.script = lambda n: [f"echo {n} >value.txt; head -c 11000000 /dev/zero >model.pt", odd]
    lab.run(3, files__keep_outputs=1)
    assert [report["status"] for report in lab.reports()] == ["success"] * 3
    assert [lab.file(node, "work/model.pt").exists() for node in (1, 2)] == [False, True]
    assert lab.file(2, "work/link").is_symlink()
    assert "root:" not in lab.call("diff", lab.checkpoint, "1").stdout


def test_relative_measurement_ranks_by_the_ratio_to_the_baseline(lab):
    lab.run(2, measure__relative=True)
    paths = PathManager(lab.checkpoint)
    nodes = read_run(paths).tree.nodes.values()
    assert [node.merit for node in nodes] == [1, 2]


def test_loops_share_a_task_within_the_width(lab):
    lab.model.script = lambda n: [
        f"echo {n} >value.txt; date +%s%N >span; sleep 0.2; date +%s%N >>span"
    ]
    lab.run(7, 3, slurm__loops_per_task=3)
    assert sum(event["count"] for event in lab.events("tasks_requested")) == 1
    spans = sorted(lab.file(node, "work/span").read_text().split() for node in range(1, 7))
    assert all(earlier[1] < later[0] for earlier, later in pairwise(spans))
    first, second = lab.reports()[1:3]
    assert second["started_at"] < first["completed_at"], "the loops themselves overlap"


@pytest.mark.parametrize(
    ("example", "name", "low", "high"),
    [
        ("circle_packing", "sum_radii", 2.166, 2.167),
        ("spmm", "max_error", 0, 1e-9),
        ("primes", "wrong_answers", 0, 0),
    ],
)
def test_the_examples_run(lab, example, name, low, high):
    lab.call("run", REPOSITORY / "examples" / example, *settings(1, measure__confirm_top=0))
    assert low <= lab.reports()[0]["metrics"][name] <= high


def test_the_circle_evaluator_allows_no_overlap_at_all(lab):
    lab.experiment = REPOSITORY / "examples/circle_packing"
    lab.model.script = lambda n: ["sed -i 's|- 1e-9|+ 1e-15|' pack.py"]
    lab.run(2)
    assert re.search("overlap|not inside", lab.reports()[1]["cause"])


def test_an_answer_left_over_from_a_trial_is_not_measured(lab):
    lab.describe(f"run: sh solve.sh\n{FRONT_MATTER}")
    lab.write(
        {
            "start/solve.sh": "echo 1 >answer",
            "evaluator/score.sh": SCORE_SH.replace("value.txt", "answer"),
        }
    )
    lab.model.script = lambda n: ["echo 99 >answer; echo true >solve.sh"]
    lab.run(2)
    assert lab.reports()[1]["failure"] == "measurement"


def test_a_bind_that_holds_the_scratch_and_the_workspace_shows_neither(lab):
    (lab.path / "tmp").mkdir()
    lab.env["TMPDIR"] = str(lab.path / "tmp")
    lab.model.script = lambda n: ["find /mnt/all -type f >seen"]
    lab.run(2, sandbox__binds=f"{lab.path}:/mnt/all")
    seen = lab.file(1, "work/seen").read_text().split()
    assert sorted(seen) == [
        "/mnt/all/experiment/experiment.md",
        "/mnt/all/experiment/start/value.txt",
    ]


def test_noisy_measurements_on_one_machine_take_turns(lab):
    times = '"{\\"score\\": $ARI_SEED, \\"span\\": [$(date +%s.%N), $(sleep 0.3; date +%s.%N)]}"'
    lab.write({"evaluator/score.sh": f"echo {times}"})
    lab.run(4, 3, measure__confirm_top=0)
    spans = [repeat["values"]["span"] for report in lab.reports() for repeat in report["repeats"]]
    assert (len(spans), most_at_once(spans)) == (12, 1)


def test_the_planner_sees_a_long_file(lab):
    lab.write({"start/solve.py": "first = 1\n" + "pass\n" * 20_000 + "last = 1\n"})
    lab.run(2)
    assert re.search(
        "(?s)first = 1.*cut.*last = 1", lab.model.asked("planner")[0]["messages"][1]["content"]
    )
