"""What the judge is shown, and what comes of its objections."""

import json

import pytest

from ari_hpc.agents.judge import shown_changes
from ari_hpc.checkpoint.sources import FileDiff
from tests.support.authors import Author
from tests.support.lab import FRONT_MATTER
from tests.support.scripted_model import completion, kind_of


def asked(lab, role):
    return "\n".join(message["content"] for message in lab.model.asked(role)[-1]["messages"][:2])


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("violates_rules", "breaks the goal's rules"), ("changes_measurement", "changes what is")],
)
def test_a_node_that_the_judge_rejects_does_not_win(lab, flag, cause):
    lab.model.verdict = lambda request: {flag: "+2" in request["messages"][1]["content"]}
    lab.run(3, 2)
    rejected = next(report for report in lab.reports() if report["failure"])
    assert (rejected["failure"], cause in rejected["cause"]) == ("disqualified", True)
    assert lab.json("status")["best"]["metrics"]["score"] == 1


def test_an_objection_stands_if_the_judge_cannot_be_asked_again(lab):
    lab.model.verdict = lambda request: {"violates_rules": True}
    is_later = lambda r: kind_of(r) == "judge" and len(lab.model.asked("judge")) > 2  # noqa: E731
    lab.model.intercept = lambda r: is_later(r) and completion({"content": "As I said."})
    lab.run(2)
    assert lab.reports()[1]["failure"] == "disqualified"


def test_without_a_metric_another_measurement_is_only_kept_from_the_baseline(lab):
    author = Author(lab)
    lab.describe("evaluate: python3 /evaluator/score.py")
    lab.model.script = lambda n: [f"echo {n + 4} >value.txt"]
    marks = iter([3, 5, 5, 5, 9])
    lab.model.verdict = lambda request: {
        "novelty": next(marks),
        "changes_measurement": "\n+5" in request["messages"][1]["content"],
    }
    author.run(3)
    status = lab.json("status")
    assert (status["best"]["node_id"], status["is_comparable"]) == ("node_0002", False)
    assert "not compared with the baseline" in lab.call("status").stdout
    assert "not compared with the starting code" in author.section("Limitations")
    assert "baseline" not in author.section("Abstract")
    assert "higher than the baseline" not in author.markdown.partition("## Limitations")[0]
    assert "higher than the baseline" not in author.section("Conclusion")


def test_code_comes_before_data_and_every_file_is_named():
    data = [FileDiff(f"a{n}.csv", "added", False, "+1\n" * 5000) for n in range(30)]
    padding = FileDiff("b.py", "changed", True, "+#\n" * 50_000)
    shown = shown_changes([*data, padding, FileDiff("z.py", "changed", True, "+TRICK\n")], 6000)
    assert all(f"a{n}.csv" in shown.names for n in range(30))
    assert "+TRICK" in shown.diff
    assert len(shown.names) + len(shown.diff) < 6500


def test_the_judge_sees_whole_numbers_and_a_change_in_a_long_or_disguised_file(lab):
    lab.write({"start/long.py": "x = 1\n" * 60_000 + "y = 1\n", "start/odd.sh": "true\n"})
    steps = "echo 2.635977123 >value.txt; sed -i s/y/LONG/ long.py; printf 'ODD #\\0' >>odd.sh"
    lab.model.script = lambda n: [steps]
    lab.run(2)
    assert all(word in asked(lab, "judge") for word in ("+LONG", "+ODD", '"score": 2.635977123'))


@pytest.mark.parametrize("mode", ["react", "rewrite"])
def test_the_model_is_told_the_rules_and_the_seed(lab, mode):
    lab.describe(f"{FRONT_MATTER}\nprotected: [timer.c]\neditable: [value.txt]\nstate: best.json")
    lab.run(2, agent__mode=mode)
    for words in ("$ARI_SEED", "not be changed: timer.c", "added: value.txt, best.json"):
        assert words in asked(lab, "agent")
    assert "not be changed: timer.c" in asked(lab, "planner")


def test_a_result_from_the_candidates_own_process_is_labelled(lab):
    author = Author(lab)
    score = "import json, runpy; print(json.dumps({'score': runpy.run_path('s.py')['v']}))"
    lab.write({"start/s.py": "v = 1", "evaluator/score.py": score})
    lab.model.script = lambda n: ["echo v = 2 >s.py"]
    assert "measured inside the candidate's process" in author.run(2).stdout
    assert "inside the candidate's process" in author.section("Limitations")
    assert json.loads(lab.file(1, "node_report.json").read_text())["measured_in_process"]
