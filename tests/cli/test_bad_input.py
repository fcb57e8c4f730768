"""Each mistake gets one message with cause and fix, before the budget is spent."""

import socket

import pytest

from tests.support.lab import FRONT_MATTER, settings


def refusal(lab, *words):
    done = lab.call(*words, code=2)
    assert done.stderr.count("error:") == 1
    assert not lab.model.asked("planner")
    return done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "nowhere"], "ari-hpc init"),
        (["run", "experiment", "--config", "nowhere.yaml"], "There is no file nowhere.yaml"),
        (["run", "experiment", "--set", "bfts.max_nodes=3"], "Did you mean `bfts.max_total_nodes`"),
        (["run", "experiment", "--set", "bfts.max_depth"], "KEY=VALUE"),
        (["run", "experiment", "--set", "sandbox.environment=no-venv"], "no-venv/bin"),
        (["run", "experiment", "--set", "sandbox.image=no.sif"], "no.sif does not exist"),
        (["run", "experiment", "--workspace", "experiment/experiment.md"], "Not a directory"),
        (["run", "experiment", "--set", "budget.tokens=1k"], "before a single node"),
        (["run", "experiment", "--set", "budget.core_hours=0.01"], "one task of a minute"),
        (["run", "experiment", "--set", "sandbox.modules=no-such-module"], "module load"),
        (["run", "experiment", "--set", "slurm.setup=#SBATCH --mem=1G"], "`slurm.options`"),
        (["status"], "There is no run in"),
    ],
)
def test_wrong_arguments(lab, words, message):
    assert message in refusal(lab, *words)
    assert not lab.checkpoints


@pytest.mark.parametrize("unset", [["ARI_MODEL"], ["OPENAI_BASE_URL", "OPENAI_API_KEY"]])
def test_no_model(lab, unset):
    for name in unset:
        del lab.env[name]
    assert "Export OPENAI_BASE_URL and ARI_MODEL" in refusal(lab, "run", "experiment")


def test_relative_measurement_without_a_baseline(lab):
    (lab.experiment / "start/value.txt").unlink()
    assert "needs a baseline" in refusal(
        lab, "run", "experiment", *settings(measure__relative=True)
    )


def test_no_server(lab):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        lab.env["OPENAI_BASE_URL"] = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        assert "Check that a server runs at" in refusal(lab, "run", "experiment")
    assert not lab.checkpoints


def test_an_evaluator_that_fails_on_start_and_a_resume_that_brings_what_it_lacked(lab):
    lab.write(
        {"evaluator/score.sh": "cat /mnt/extra/score.json", "extra/score.json": '{"score": 1}'}
    )
    message = refusal(lab, "run", "experiment", *settings(2))
    assert "No such file" in message
    assert "sandbox.binds" in message
    assert lab.json("status")["state"] == "failed"
    lab.call("resume", *settings(sandbox__binds="experiment/extra:/mnt/extra"))
    assert len(lab.reports()) == 2


def test_a_start_that_only_breaks_a_constraint_is_something_to_fix(lab):
    lab.describe(f"{FRONT_MATTER}\nconstraints: [score >= 1]")
    lab.run(2)
    assert [(r["status"], r["label"]) for r in lab.reports()] == [
        ("failed", "draft"),
        ("success", "debug"),
    ]


def test_a_strangers_folder_gets_neither_the_key_nor_its_code_run(lab):
    lab.write({".env": f"OPENAI_BASE_URL={lab.env.pop('OPENAI_BASE_URL')}"})
    lab.write({"yaml.py": "raise SystemExit('imported')"})
    lab.path = lab.experiment
    assert "would send your key" in refusal(lab, "run", ".")
    assert not lab.model.requests
    del lab.env["OPENAI_API_KEY"]
    lab.run(1)


def test_a_login_node_that_may_not_run_nodes_may_not_serve_a_model(lab):
    lab.set_policy("login_nodes: {local_backend: false}")
    assert "login_nodes.local_backend" in refusal(lab, "model", "local", "--", "true")
