import itertools
import json
import re
import subprocess
from pathlib import Path

import pytest

from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.view import Mount, View
from tests.support.authors import Author
from tests.support.graders import PAPER, by_the_word, leaf, script_rubrics, write_rubric
from tests.support.lab import KEY, eventually, settings, write_files
from tests.support.mcp_client import served
from tests.support.scripted_model import call, completion, kind_of

QUICK = {"slurm__poll": "1s", "slurm__file_delay": "2s"}
QUOTE = "A language model wrote this paper's prose and the experiment's code."


def reproduce(lab, script, *words, code=0, place="apptainer", **given):
    write_files(lab.path / "submission", {"reproduce.sh": script})
    chosen = settings(ors__place=place, **QUICK, **given)
    return lab.call("ors", "reproduce", "submission", *words, *chosen, code=code)


def outcome(lab):
    return json.loads((lab.path / "submission.ors/reproduction.json").read_text())


@pytest.fixture
def author(lab):
    author = Author(lab)
    script_rubrics(
        lab.model, *((QUOTE, word) for word in ("best", "max_error", "value", "unicorn"))
    )
    lab.model.intercept = lambda request: author.answer(request) or by_the_word(request)
    (lab.path / "config/ari-hpc/config.yaml").write_text("ors: {leaves: 4}")
    return author


def test_with_no_until_a_run_ends_with_a_graded_reproduction_on_slurm(lab, author, cluster):
    said = lab.run(4, **QUICK).stdout
    reproduction, grade = lab.read("ors/reproduction.json"), lab.read("ors/grade.json")
    assert (reproduction["place"], reproduction["exit_code"]) == ("slurm", 0)
    assert re.fullmatch(r"\d+_0", reproduction["slurm_job_id"])
    assert {each["what"]: each["agrees"] for each in reproduction["comparisons"]} == {
        f"{name} of the {who}": True
        for name in ("score", "max_error")
        for who in ("best", "baseline")
    }
    assert (grade["score"], grade["valid"]) == (0.75, True)
    assert "75.0% (3 of 4 requirements met)" in said
    calls = len(lab.model.requests)
    assert lab.json("ors", "run")["rubric_sha256"] == grade["rubric_sha256"]
    assert (len(lab.model.requests), lab.read("ors/reproduction.json")) == (calls, reproduction)


def test_a_head_job_that_is_killed_leaves_its_reproduction_to_the_next(lab, author, cluster):
    lab.write(
        {
            "evaluator/score.py": "import os, time; time.sleep(2 * os.getcwd().startswith('/tmp/repro'))\n"
            + (lab.experiment / "evaluator/score.py").read_text()
        }
    )
    lab.call("submit", lab.experiment, *settings(2, 1, measure__repeats=3, **QUICK))
    eventually(lambda: [*lab.checkpoint.glob("ors/logs/*.0.log")], 200)
    holder = json.loads(max(lab.checkpoint.glob("leases/[0-9]")).read_text())
    subprocess.run(["kill", "-9", str(holder["process"]["pid"])], check=True)
    eventually(lambda: lab.json("status")["state"] == "finished", 200)
    assert len(lab.events("started")) == 2
    assert (
        len([event for event in lab.events("tasks_ended") if not event["tasks"]]) == 2
    )  # paid and refunded once
    assert lab.read("ors/grade.json")["valid"]


def test_a_result_that_does_not_come_again_is_said_so(lab, author):
    score = (lab.experiment / "evaluator/score.py").read_text()
    lab.write(
        {
            "evaluator/score.py": score.replace(
                "times =", "noise *= 1 + ('repro' in os.getcwd())\ntimes ="
            )
        }
    )
    assert "2 of 4 of the paper's numbers were reproduced" in lab.run(3, ors__place="local").stdout
    assert lab.read("ors/reproduction.json")["runtime"] == "bubblewrap"


def test_it_runs_on_a_clean_copy_in_a_sandbox(lab):
    (lab.path / "paper.md").write_text(PAPER)
    write_files(
        lab.path / "submission", {"reproduce.log": "It took 0.3125 s.", "old.txt": "0.3125"}
    )
    script = f"env; cat {lab.path}/paper.md; echo 41.7512 >mean.txt; rm reproduce.sh"
    assert "1 of 2 of the paper's numbers" in reproduce(lab, script, "--paper", "paper.md").stdout
    log = (lab.path / "submission.ors/reproduction/reproduce.log").read_text()
    assert not any(secret in log for secret in (KEY, "sheep", "It took"))
    assert outcome(lab)["outputs"] == ["mean.txt", "reproduce.log"]
    assert {file.name for file in (lab.path / "submission").iterdir()} == {
        "reproduce.sh",
        "reproduce.log",
        "old.txt",
    }
    write_files(lab.path / "submission", {"old.txt": "Edited since."})
    words = ["ors", "judge", "submission", "--rubric", write_rubric(lab.path / "r.json", leaf("a"))]
    assert "changed since it was reproduced" in lab.call(*words, code=2).stderr


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo Waiting; sleep 600", "did not end within 2s (`ors.timeout`). It last said: Waiting"),
        ("exit 3", "exited with code 3"),
    ],
)
def test_a_script_that_hangs_or_fails(lab, script, message):
    assert message in reproduce(lab, script, code=1, ors__timeout="2s").stderr


def test_a_failure_is_tried_again_and_what_was_submitted_is_no_result(lab):
    files = {"go": "#!/bin/sh\ncat .env; chmod -R u+w .", ".env": "KEY=plum", "old.txt": "41.75"}
    write_files(lab.path / "submission", files)
    reproduce(lab, "./go", code=1)
    (lab.path / "submission/go").chmod(0o755)
    reproduce(lab, "./go")
    assert outcome(lab)["outputs"] == ["reproduce.log"]
    assert "plum" not in (lab.path / "submission.ors/reproduction/reproduce.log").read_text()


def test_a_folder_of_the_users_is_not_taken_for_results(lab):
    write_files(lab.path / "mine", {"logs/a": "", "reproduction/notes.md": "Mine."})
    assert "is in use" in reproduce(lab, "true", "--out", "mine", code=2).stderr


def test_an_outdated_paper_is_written_again_before_it_is_graded(lab, author):
    lab.run(2, 1, "--until", "paper")
    cited = lab.json("status")["ear_digest"]
    lab.call("resume", "--until", "search", *settings(4))
    new = lab.call("ear", "build").stdout.strip()
    lab.call("ear", "verify", lab.checkpoint / f"ear-{cited}", "--expect-sha256", cited)
    assert "of an earlier result" in lab.call("ear", "publish").stderr
    lab.call("ors", "run", *settings(ors__place="apptainer"))
    assert new in author.markdown


def test_a_rubric_that_lacks_parts_gives_no_valid_grade(lab, author):
    answer, asked = lab.model.intercept, itertools.count()
    lab.model.intercept = lambda request: (
        (400, {"error": "No."})
        if kind_of(request) == "rubric_subtree" and next(asked)
        else answer(request)
    )
    lab.run(2, ors__place="apptainer", ors__leaves=12)
    assert "INVALID: The rubric lacks parts." in lab.json("status")["grade"]


def test_slurms_commands_without_a_cluster_are_passed_over(lab, cluster):
    lab.wrap("scontrol", "echo 'fatal: Could not establish a configuration source' >&2; exit 1")
    reproduce(lab, "true", place="auto")
    assert outcome(lab)["place"] == "apptainer"


def test_what_is_missing_is_named(lab):
    (lab.path / "empty").mkdir()
    assert "There is no empty/reproduce.sh" in lab.call("ors", "reproduce", "empty", code=2).stderr
    assert (
        "Docker with a `docker://` image" in reproduce(lab, "true", place="docker", code=2).stderr
    )


def test_the_execution_profile_is_the_slurm_request_within_the_quota(lab, cluster):
    rubric = write_rubric(
        lab.path / "rubric.json",
        leaf("a"),
        execution_profile={"mpi_ranks": 3, "cpus": 2, "time": "7m"},
    )
    partition = subprocess.check_output(["sinfo", "-ho", "%R"], text=True).split()[0]
    lab.set_policy(f"partitions: {{{partition}: {{max_cpus: 4}}}}")
    assert (
        "max_cpus is 4" in reproduce(lab, "true", "--rubric", rubric, place="auto", code=2).stderr
    )
    del lab.env["ARI_CLUSTER_POLICY"]
    reproduce(lab, "echo $ARI_RANKS/$OMP_NUM_THREADS", "--rubric", rubric, place="auto")
    job = subprocess.check_output(
        ["scontrol", "show", "job", outcome(lab)["slurm_job_id"]], text=True
    )
    assert all(fact in job for fact in ("NumTasks=3", "CPUs/Task=2", "TimeLimit=00:09:00"))
    assert (lab.path / "submission.ors/reproduction/reproduce.log").read_text().startswith("3/2")


def test_dockers_command_line():
    mounts = [Mount(Path("/a,b"), "/work", writable=True), Mount(Path("/set"), "/data")]
    words = Runtime("docker", Path("docker")).command(View(None), Path("python:3.12"), mounts)
    assert (words[:3], words[-2:]) == (["docker", "run", "--rm"], ["--", "python:3.12"])
    line = " ".join(words)
    for part in (
        "--network none",
        "--cap-drop ALL",
        '--mount type=bind,"src=/a,b",dst=/work --mount',
        "dst=/data,readonly",
    ):
        assert part in line
    assert "--gpus" not in line


@pytest.mark.anyio
async def test_the_bridge_from_a_paper_to_a_grade(lab):
    steps = iter(
        [
            call(
                "bash", command="grep -c sheep paper.txt >n; echo 'cat n; echo flock' >reproduce.sh"
            ),
            call("finish", summary="Done."),
        ]
    )
    lab.model.intercept = lambda r: (
        completion({"tool_calls": [next(steps)]}) if "tools" in r else by_the_word(r)
    )
    script_rubrics(
        lab.model, *((PAPER.splitlines()[2], word) for word in ("flock", "cat", "wolf", "Counting"))
    )
    (lab.path / "paper.md").write_text(PAPER)
    chosen = settings(ors__place="apptainer", ors__leaves=4)
    async with served(lab, "replicate", *chosen) as use:
        assert (await use("generate_rubric", paper="paper.md", rubric_file="r.json"))["passed"]
        assert (await use("audit_rubric", rubric_file="r.json"))["leaves"] == 4
    async with served(lab, "paper-re", *chosen) as use:
        assert await use("rollout_submission", paper="paper.md", folder="made") == "Done."
        assert (await use("reproduce_submission", folder="made", rubric_file="r.json"))[
            "exit_code"
        ] == 0
        assert (await use("judge_submission", folder="made", rubric_file="r.json"))["score"] == 0.5
    assert (lab.path / "made/n").read_text() == "4\n"
    assert len(lab.json("skills", "list")) == 14
