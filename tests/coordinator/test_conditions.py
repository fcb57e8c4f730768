"""Like is compared with like, and what was measured is what is published."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest

from ari_hpc.checkpoint import conditions, folders
from ari_hpc.checkpoint.data_folder import list_data
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import read_record
from tests.conftest import need
from tests.support.authors import Author
from tests.support.lab import FRONT_MATTER, eventually, settings, write_files
from tests.support.scripted_model import kind_of

SOLVED = f"run: sh solve.sh >value.txt\n{FRONT_MATTER}"


def edit(file, text):
    """As an editor does, which leaves other links to the file as they were."""
    status = file.stat()
    file.unlink()
    file.write_text(text)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_resume_under_other_conditions_is_refused_by_their_name(lab):
    lab.write({"data/size.txt": "1\n"})
    packages = lab.path / "venv/lib/python3.11/site-packages"
    write_files(lab.path / "venv", {"bin/tool": "", f"{packages}/numpy-1.dist-info/x": ""})
    lab.run(1, sandbox__environment=lab.path / "venv")
    record = (lab.checkpoint / "run.json").read_bytes()

    def refusal(**changed):
        return lab.call("resume", *settings(2, **changed), code=2).stderr

    for key, value in {"slurm.cpus": 2, "slurm.ranks": 2, "sandbox.variables": "{A: b}"}.items():
        assert f"`{key}` cannot change" in refusal(**{key.replace(".", "__"): value})
    for file in (lab.experiment / "data/size.txt", lab.checkpoint / "evaluator/score.sh"):
        text = file.read_text()
        edit(file, text.replace("\n", " "))
        assert f"{file.parent.name}/{file.name} has changed" in refusal()
        assert file.name in lab.call("ear", "build", code=1).stderr
        edit(file, text)
    lab.write({"data/more.txt": ""})
    assert "data/more.txt has been added" in refusal()
    (lab.experiment / "data/more.txt").unlink()
    (packages / "numpy-1.dist-info").rename(packages / "numpy-2.dist-info")
    assert "`sandbox.environment` cannot change" in refusal()
    (packages / "numpy-2.dist-info").rename(packages / "numpy-1.dist-info")

    assert (lab.checkpoint / "run.json").read_bytes() == record
    lab.call("resume", *settings(2, slurm__mem="1G"))
    first, second = (report["conditions"] for report in lab.reports())
    assert first == second
    assert all(first[name] for name in ("data", "evaluator", "sandbox.image"))


def test_anything_may_be_mended_until_something_is_measured(lab):
    lab.write({"evaluator/score.sh": "cat /data/result.json", "data/result.json": "oops"})
    lab.run(2, code=2)
    lab.write({"data/result.json": '{"score": 1}'})
    lab.call("resume", *settings(slurm__cpus=2))
    assert lab.json("status")["state"] == "finished"


def test_data_that_changes_during_a_run_pauses_it_and_costs_no_node(lab):
    lab.write({"data/size.txt": "1\n"})

    def script(n):
        if lab.model.loops_begun == [1]:
            lab.write({"data/size.txt": "100\n"})
        return [f"echo {n} >value.txt"]

    lab.model.script = script
    assert "data/size.txt has changed" in lab.run(2, code=1).stderr
    assert (lab.json("status")["state"], len(lab.reports())) == ("paused", 1)
    lab.write({"data/size.txt": "1\n"})
    lab.call("resume")
    assert lab.json("status")["verdict"] == "improved"
    log = lab.call("logs", lab.checkpoint, 1).stdout
    assert log.count("bash: echo 1 >value.txt") == 2
    assert "=== attempt 1, which was lost" in log


def test_data_is_read_once(lab, monkeypatch):
    lab.write({"data/a": "1", "data/b": "2"})
    lab.run(1)
    paths, read = PathManager(lab.checkpoint), []
    record, known = read_record(paths), conditions.read_conditions(paths)
    sha256_of = folders.sha256_of
    monkeypatch.setattr(folders, "sha256_of", lambda f: (read.append(f.name), sha256_of(f))[1])
    (lab.experiment / "data/b").touch()
    for _ in range(2):
        known.require_same_data(list_data(record.data, record.settings))
    assert read == ["b"]


def test_a_project_that_has_moved_goes_on_and_gives_its_paper(lab):
    author = Author(lab)
    lab.write({"data/a.txt": "1", "shared/b.txt": "2"})
    (lab.experiment / "data/b.txt").symlink_to("../shared/b.txt")
    lab.model.script = lambda n: [f"cat /data/b.txt >value.txt; echo {n} >>value.txt"]
    lab.run(2)
    (moved := lab.path / "moved").mkdir()
    for name in ("experiment", "checkpoints"):
        shutil.copytree(lab.path / name, moved / name, symlinks=True, copy_function=shutil.copy)
        shutil.rmtree(lab.path / name)
    lab.path = moved
    lab.call("paper")
    assert (lab.checkpoint / "ear/data/b.txt").read_text() == "2"
    lab.call("resume", "--until", "paper", *settings(3))
    assert lab.json("status")["best"]["metrics"]["score"] > 22
    assert "node 2" in author.section("Abstract")
    (moved / "experiment").rename(moved / "alone")
    assert "sandbox.data" in lab.call("paper", code=2).stderr
    lab.call("paper", *settings(sandbox__data=moved / "alone/data", files__allow_outside=True))
    assert (lab.checkpoint / "ear/data/a.txt").exists()


def test_unlike_machines_are_allowed_for_without_being_asked(lab):
    need(len(os.sched_getaffinity(0)) > 1, "two cores")
    score = 'echo "{\\"score\\": $(($(cat value.txt) * $OMP_NUM_THREADS))}"'
    lab.write({"start/value.txt": "10", "evaluator/score.sh": score})
    lab.model.script = lambda n: [f"echo {[11, 7, 8][n - 1]} >value.txt"]
    program = lab.program
    lab.program = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *program]
    lab.run(2)
    lab.program = program
    lab.call("resume", *settings(4, measure__confirm_top=0))
    reports = lab.reports()
    assert reports[2]["metrics"]["score"] > reports[1]["metrics"]["score"]
    assert reports[2]["machine"] != reports[1]["machine"]
    assert lab.json("status")["best"]["node_id"] == "node_0001"


def test_an_inherited_source_that_is_edited_is_neither_published_nor_measured(lab):
    lab.write({"start/factor.txt": "10\n"})
    lab.run(3)
    edit(lab.file(2, "work/factor.txt"), "-7\n")
    for words in (["export", lab.checkpoint, "out"], ["ear", "build"], ["paper"]):
        assert "work/factor.txt of node_0002 is not" in lab.call(*words, code=1).stderr
    assert "work/factor.txt" in lab.call("memory", "audit", code=1).stdout
    assert "work/factor.txt" in lab.call("resume", *settings(4), code=1).stderr
    edit(lab.file(2, "work/factor.txt"), "10\n")
    lab.file(2, "work/planted.py").write_text("")
    lab.call("export", lab.checkpoint, "out")
    assert {file.name for file in (lab.path / "out/code").iterdir()} == {"factor.txt", "value.txt"}


def test_a_node_that_did_not_hold_stays_failed_with_its_cause(lab):
    lab.describe(SOLVED)
    lab.write({"start/solve.sh": "echo 1"})
    by_heart = "[ $ARI_SEED -lt 9 ] || { echo unseen >&2; exit 1; }; echo 99"
    lab.model.script = lambda n: [f"echo '{by_heart if n == 1 else 'echo 2'}' >solve.sh"]
    lab.run(2)
    lab.call("resume", *settings(3))
    shown = lab.json("show", lab.checkpoint, 1)
    assert (shown["status"], "unseen" in shown["cause"]) == ("failed", True)
    assert lab.json("status")["nodes"]["failed"] == 1
    lab.call("export", lab.checkpoint, "out")
    assert "unseen" in (lab.path / "out/nodes.csv").read_text()
    lab.call("memory", "audit")


def test_a_winner_from_far_down_the_ranking_has_its_large_outputs(lab):
    lab.describe(SOLVED)
    lab.write({"start/solve.sh": "echo 1"})
    large = "head -c 11000000 /dev/zero >model.bin"
    lucky = "[ $ARI_SEED -lt 9 ] && echo 9%d"
    lab.model.script = lambda n: [f"echo '{large}; {lucky % n if n > 1 else 'echo 5'}' >solve.sh"]
    lab.run(5, 4, files__keep_outputs=1, measure__confirm_top=2)
    best = lab.json("status")["best"]
    assert best["metrics"]["score"] == 5
    kept = [file.parts[-3] for file in lab.checkpoint.glob("nodes/*/measured/model.bin")]
    assert kept == [best["node_id"]]


def test_large_files_that_descendants_read_stay(lab):
    run = "head -c 11000000 /dev/zero >m.dat; echo '{\"score\": %d}' >results.json"
    lab.describe_in_prose("", {"start/run.sh": run % 0})
    lab.describe("metric: score\ngoal: maximize")
    reads = "set -e; for a in /ancestors/*; do test -s $a/m.dat; done; "
    lab.model.script = lambda n: [f"cat >run.sh <<'END'\n{reads}{run % n}\nEND"]
    lab.run(5, files__keep_outputs=1, measure__confirm_top=1)
    assert lab.json("status")["best"]["metrics"]["score"] == 4


def test_a_coordinator_that_wakes_up_replaced_does_no_harm(lab):
    lab.model.script = lambda n: [f"sleep 0.5; echo {n} >value.txt"]
    old = lab.start("run", lab.experiment, *settings(5, 1))
    eventually(lambda: len(lab.reports()) >= 2)
    old.send_signal(signal.SIGSTOP)
    (lab.checkpoint / "leases/1").write_text("")  # as if it had been silent on another machine
    lab.call("resume")
    journal = lab.checkpoint / "journal.jsonl"
    whole = journal.read_text()
    old.send_signal(signal.SIGCONT)
    assert old.wait() == 1
    assert journal.read_text() == whole
    late = next(event for event in lab.events("node_finished") if event["lease"] == 1)
    journal.write_text(whole + json.dumps(late) + "\n")  # one that was already on its way
    assert lab.json("status")["nodes"]["success"] == 5
    shutil.rmtree(lab.checkpoint / "leases")
    lab.call("resume", *settings(6))
    assert lab.json("status")["nodes"]["success"] == 6


def test_a_pause_spends_no_wall_time_and_calls_no_node_off(lab):
    began = []

    def script(n):
        began.append(time.monotonic())
        return [f"echo {n} >value.txt"]

    def think_past_the_budget(request):
        if kind_of(request) == "agent" and not began:
            lab.call("steer", lab.checkpoint, "--pause")
            time.sleep(41)

    lab.model.script, lab.model.intercept = script, think_past_the_budget
    process = lab.start("run", lab.experiment, *settings(3, 1, budget__wall="40s"))
    eventually(lambda: len(lab.reports()) == 2 or process.poll() is not None)
    assert lab.json("status")["state"] == "paused"
    lab.call("resume")
    assert process.wait() == 0
    assert (len(lab.reports()), lab.events("work_retried")) == (3, [])


@pytest.mark.parametrize("full", ["scratch", "export"])
def test_a_full_disk_is_named_with_its_folder(lab, full):
    need(os.geteuid() == 0, "root, to mount a small disk")
    (disk := lab.path / "small").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], check=True)
    try:
        if full == "scratch":
            lab.describe(f"run: head -c 2000000 /dev/zero >big\n{FRONT_MATTER}")
            done = lab.run(2, sandbox__scratch=disk, code=1)
        else:
            lab.write({"start/big": "x" * 2_000_000})
            lab.run(1)
            done = lab.call("export", lab.checkpoint, disk / "out", code=1)
        assert f"The disk that holds {disk}" in done.stderr
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_local_report_has_no_null_where_the_original_ari_allows_none(lab):
    lab.run(2)
    texts = "node_id label raw_label status started_at completed_at what_was_done evaluator_reason executor hostname slurm_job_id slurm_partition"
    for report in lab.reports():
        assert {type(report[key]) for key in texts.split()} == {str}
        assert all(len(f["sha256"]) == 64 for f in report["files_changed"]["inherited_unchanged"])
