"""Ideas, the contract and changes of course, in whole runs."""

import json
import re

import pytest

from tests.support.lab import eventually, settings
from tests.support.scripted_model import completion, fields_of, filled, kind_of, persona_of

PROSE = """# Scaling of a kernel

## Research Goal
Find out how the kernel's time grows with its input. The codename is Nightjar.

Metrics: GFlops/s

## Rules
- Use the shell alone.
<!-- min_expected_metric: 1 -->
"""
SWEEP = """echo '{"GFlops/s": 2, "sizes": [1, 2, 4], "times": [31.25, 62.5, 125]}' >results.json
echo 31.25,62.5,125 >sweep.csv"""
FIT = """python3 - <<'END'
import json
values = json.load(open("%s"))[0]["values"]
json.dump({"slope": values["times"][-1] / values["sizes"][-1]}, open("results.json", "w"))
END"""
CLAIM = {
    "claim": "Time is linear.",
    "required_evidence": ["sizes", "times", "slope"],
    "computed": True,
}


def writes(script):
    return [f"cat >run.sh <<'EOF'\n{script}\nEOF"]


def prompt_of(request):
    return "\n".join(message["content"] for message in request["messages"][:2])


@pytest.fixture
def study(lab):
    """Only the second node measures the sweep; it scores worst, and a fit needs its data.

    Run it at width 1. Side by side, the others could spend the budget before the sweep has ended.
    """
    model = lab.model
    lab.describe_in_prose(PROSE, {})
    model.forms["contract"] = lambda _: {"claims": [CLAIM]}

    def script(idea):
        (prompt, *_) = (
            p for r in model.asked("agent") if (p := prompt_of(r)).endswith(f"Idea {idea}")
        )
        if data := re.search(r"(/ancestors/\S+) holds [^\n]*times", prompt):
            return writes(FIT % data[1])
        return writes(SWEEP if idea == 2 else f"""echo '{{"GFlops/s": {idea}7}}' >results.json""")

    model.script = script
    model.verdict = lambda request: {"novelty": 1} if "sweep.csv" in prompt_of(request) else {}
    return lab


def test_a_computed_claim_is_reached_by_lineage_chaining(study):
    study.run(6, 1)
    sweep, fit = (
        next(r for r in study.reports() if name in r["metrics"]) for name in ("times", "slope")
    )
    assert (fit["parent_id"], fit["metrics"]["slope"]) == (sweep["node_id"], 31.25)
    assert sweep["metrics"]["_scientific_score"] < 0.6
    assert study.json("status")["claims"] == [{**CLAIM, "node_id": fit["node_id"], "missing": []}]
    assert f"Time is linear. [evidence in {fit['node_id']}]" in study.call("status").stdout

    prompts = {prompt_of(request) for request in study.model.asked("agent")}
    (chained,) = (prompt for prompt in prompts if "INHERITED DATA" in prompt)
    note = chained.partition("# INHERITED DATA")[2].partition("# Your task")[0]
    assert all(word in note for word in ("sizes", "times", "sweep.csv", sweep["node_id"]))
    assert not re.search(r"\d", note.replace(sweep["node_id"], ""))
    assert re.findall(r"Idea \d+", chained) == [fit["original_direction"]]
    assert "987654" not in chained  # what every other node said of itself


def test_prose_alone_runs_on_slurm_to_a_verified_context(study, cluster, services):
    web = {f"web__{key}": value for key, value in services.settings.items()}
    study.env["ARI_RUBRIC"] = "SC"
    study.call("submit", study.experiment, *settings(6, 1, slurm__poll="1s", **web))
    assert study.ending()["state"] == "finished"
    ideas = study.read("idea.json")
    assert len(ideas["ideas"]) == 6
    assert [paper["title"] for paper in ideas["papers"]] == services.titles
    assert services.titles[1] in prompt_of(study.model.asked("hypotheses")[0])
    assert "Nightjar" not in str([list(request.values()) for request in services.requests])
    assert study.read("metric_contract.json")["claims"] == [CLAIM]
    context = study.read("verified_context.json")
    assert context["records"][-1]["node_id"] == context["best_node_id"]
    assert context["claims"][0]["node_id"]
    child = study.reports()[1]
    assert re.fullmatch(r"\d+_\d+", child["slurm_job_id"])
    assert {"novelty", "scalability", "plan_baselines"} <= child["axis_scores"].keys()
    assert "presentation" not in child["axis_scores"]


def test_the_best_reviewed_idea_is_the_plan(lab):
    def review(request):
        titles = re.findall(r"\d\. Hypothesis (\d)", prompt_of(request))
        return filled(
            {"answers": [{"promise": 9 if n == "4" else 2, "feasibility": 5} for n in titles]}
        )

    lab.model.intercept = lambda request: kind_of(request) == "critiques" and review(request)
    lab.run(2)
    best, *others = lab.read("idea.json")["ideas"]
    assert (best["title"], best["primary_metric"]) == ("Hypothesis 4", "score")
    assert {idea["proposed_by"] for idea in others} == {"engineer", "theorist", "sceptic"}
    for role in ("planner", "agent"):
        assert "Method 4 helps." in prompt_of(lab.model.asked(role)[0])


def test_tied_ideas_keep_their_order_whoever_is_answered_first(lab):
    answered = []

    def last_persona_first(request):
        if kind_of(request) != "hypotheses":
            return None
        turn = ["sceptic", "theorist", "engineer"].index(persona_of(request))
        eventually(lambda: len(answered) == turn)
        answered.append(lab.model.answer(request))
        return answered[turn]

    lab.model.intercept = last_persona_first
    lab.run(2, ideas__count=3)
    assert [(idea["proposed_by"], idea["title"]) for idea in lab.read("idea.json")["ideas"]] == [
        ("engineer", "Hypothesis 1"),
        ("theorist", "Hypothesis 2"),
        ("sceptic", "Hypothesis 3"),
    ]


@pytest.mark.parametrize(
    "answer",
    [
        completion({"content": "I would rather not."}),
        filled({"answers": [None, 7, {"hypothesis": []}], "claims": 3, "action": "give up"}),
        (400, {"error": "This request is refused."}),
    ],
    ids=["prose", "nonsense", "refusal"],
)
def test_no_answer_of_the_scientists_stops_a_run(lab, answer):
    lab.model.intercept = lambda request: kind_of(request) in lab.model.forms and answer
    lab.model.script = lambda idea: [f"echo {idea} > other.txt"]
    lab.run(9)
    assert len(lab.reports()) == 9
    assert lab.read("idea.json")["ideas"] == []
    assert lab.read("idea.json")["notes"]
    assert lab.read("metric_contract.json")["key"] == "score"
    assert [event["action"] for event in lab.events("lineage_decided")] == ["continue"]


def test_a_flawed_contract_is_asked_for_again_and_then_sifted(lab):
    lab.write(
        {"evaluator/score.sh": """echo "{\\"score\\": $(cat value.txt), \\"half\\": 0.25}" """}
    )
    hostile = f"__import__('os').system('touch {lab.path}/owned')"
    answers = iter(
        [
            {
                "formula": "score = 2 * half",
                "invariants": [hostile],
                "correctness": "9 ** 9 ** 9 > half",
            },
            {
                "formula": "3 * half",
                "invariants": [hostile, "score > 1", "half > 0"],
                "claims": [CLAIM, {"claim": "It rises.", "required_evidence": ["score"]}],
                "key": "half",
                "tolerance": {"absolute": 99, "relative": 99},
            },
        ]
    )
    lab.model.forms["contract"] = lambda _: next(answers)
    said = lab.run(2).stdout
    assert "__import__" in prompt_of(lab.model.asked("contract")[1])
    contract = lab.read("metric_contract.json")
    assert (contract["key"], contract["tolerance"]) == ("score", {"absolute": 0, "relative": 0.02})
    assert (contract["formula"], contract["invariants"]) == ("2 * half", ["half > 0"])
    assert contract["correctness"] is None
    assert [claim["claim"] for claim in contract["claims"]] == ["It rises."]
    assert len(contract["left_out"]) == 4
    assert "Left out of the contract: __import__" in said
    assert not (lab.path / "owned").exists()


def test_a_stalled_search_switches_by_rule_then_asks_the_judge(lab):
    actions = iter(["fanout", "terminate"])
    lab.model.forms["stall"] = lambda _: {"reason": "So it seems.", "action": next(actions)}
    lab.model.script = lambda idea: [f"echo {idea} > other.txt"]
    said = lab.run(40, ideas__count=2).stdout
    lines = (lab.checkpoint / "lineage_decisions.jsonl").read_text().splitlines()
    assert [(d["by"], d["action"], d["opened"]) for d in map(json.loads, lines)] == [
        ("rule", "switch_to_idea", [1]),
        ("judge", "fanout", [2, 3, 4]),
        ("judge", "terminate", []),
    ]
    reports = lab.reports()
    drafts = {r["idea"] for r in reports if r["label"] == "draft" and r["parent_id"]}
    assert drafts >= {1, 2, 3, 4}
    assert len(reports) < 22
    assert len(lab.read("idea.json")["ideas"]) == len(lab.json("status")["ideas"]) == 5
    assert "the judge saw no more to gain" in said
    lab.call("resume", *settings(len(reports) + 1))
    assert len(lab.reports()) == len(reports) + 1


def test_ideas_are_formed_once_a_run(lab):
    lab.run(1)
    for nodes in (2, 3):
        lab.call("resume", *settings(nodes))
        assert len(lab.model.asked("hypotheses")) == 3
    assert len(lab.model.asked("contract")) == 1


def test_a_plain_search_asks_no_scientist(lab):
    lab.model.script = lambda idea: [f"echo {idea} > other.txt"]
    lab.run(8, ideas__count=0)
    assert "scientist" not in lab.json("status")["tokens"]
    assert not lab.events("lineage_decided")


def test_a_venue_of_ones_own_sets_the_axes(lab):
    venue = "score_dimensions:\n  - {name: Energy use, scale: 1-5, description: it saves power}\n"
    lab.write({"ours.yaml": venue})
    lab.describe("evaluate: sh /evaluator/score.sh\nevaluator: {venue: ours.yaml}")
    lab.model.verdict = lambda _: {"energy_use": 2}
    lab.run(2, evaluator__weights__energy_use=0)
    assert "energy_use" in fields_of(lab.model.asked("judge")[-1])
    report = lab.reports()[1]
    assert report["concerns"] == ["energy_use: see to it that it saves power"]
    assert report["metrics"]["_scientific_score"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluator: {venue: ../policy.yaml}", "leads out of the experiment's folder"),
        ("evaluator: {venue: broken.yaml}", "`score_dimensions.scale` in"),
        ("evaluator: {weights: {novlety: 2}}", "Did you mean `novelty`?"),
        ("web: {enabled: true}", "may not set `web.enabled`"),
        ("skills: {servers: {mine: sh}}", "may not set `skills.servers`"),
    ],
)
def test_what_front_matter_gets_wrong_is_refused_at_once(lab, line, message):
    lab.write({"broken.yaml": "score_dimensions: [{name: a, scale: [5, 1]}]"})
    lab.describe(line)
    assert message in lab.run(2, code=2).stderr
    assert not lab.checkpoints


def test_a_second_answer_adds_to_the_first_and_no_evidence_is_cut(lab):
    lab.describe_in_prose(PROSE, {})
    long = {"claim": "It holds out.", "required_evidence": [*"abcdefg"]}
    answers = iter(
        [{"claims": [long, {"claim": "Vague."}], "invariants": None}, {"claims": [CLAIM]}]
    )
    lab.model.forms["contract"] = lambda _: next(answers)
    lab.model.script = lambda _: writes(SWEEP)
    lab.run(2)
    assert lab.read("metric_contract.json")["claims"] == [{**long, "computed": False}, CLAIM]


def test_a_verdict_on_a_stall_that_is_over_is_dropped(lab):
    def slow_judge(_):
        eventually(lambda: any(report["metrics"]["score"] > 1 for report in lab.reports()))
        return {"action": "terminate"}

    lab.model.forms["stall"] = slow_judge
    lab.model.script = lambda idea: [f"echo {idea} > {'value' if idea > 6 else 'other'}.txt"]
    lab.run(11, ideas__count=1)
    assert len(lab.model.asked("stall")) == 1
    assert len(lab.reports()) == 11


def test_a_contract_that_lacked_tokens_is_asked_for_when_there_are_more(lab):
    lab.model.forms["contract"] = lambda _: {
        "claims": [{"claim": "Up.", "required_evidence": "score"}]
    }
    lab.run(2, budget__tokens="16k")
    assert not lab.json("status")["claims"]
    lab.call("resume", *settings(3, budget__tokens="2M"))
    assert lab.json("status")["claims"]
