"""What both schedulers promise, and what Slurm's adds."""

import importlib.util
import json
import secrets
from dataclasses import replace

import pytest

from ari_scheduler.contract import Job, Refused, Request, Resources, cancel, tasks_of
from ari_scheduler.limits import cpus_granted, read_limits
from ari_scheduler.local import LocalScheduler
from ari_scheduler.slurm import SlurmScheduler
from tests.support.lab import REPOSITORY, eventually

on_slurm = pytest.mark.parametrize("scheduler", ["slurm"], indirect=True)


@pytest.fixture(params=["local", "slurm"])
def scheduler(request, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    logs = tmp_path / "it's 100%j, #1"
    logs.mkdir()
    if request.param == "local":
        return LocalScheduler(logs)
    request.getfixturevalue("cluster")
    return SlurmScheduler(logs)


def submit(scheduler, count, sleep, *words, **resources):
    arguments = [str(scheduler.logs), str(sleep), *words]
    name = f"test-{secrets.token_hex(4)}"
    request = Request(name, "tests.support.sleeper", arguments, count, Resources(**resources))
    return scheduler.submit(request)


def seen(scheduler, index):
    file = scheduler.logs / f"{index}.json"
    eventually(file.exists)
    return json.loads(file.read_text())


def phases(scheduler, job):
    return {task.index: task.phase for task in tasks_of(scheduler, [job])}


def test_tasks_run_log_and_end(scheduler):
    words = ["$(touch ran)", "a'b\n#SBATCH --x", "日本語"]
    job = submit(scheduler, 2, 0, *words)
    eventually(lambda: phases(scheduler, job) == {0: "ended", 1: "ended"})
    assert seen(scheduler, 0)["words"] == seen(scheduler, 1)["words"] == words
    assert (scheduler.logs / f"{job.name}.1.log").read_text() == "hello\n"


def test_a_job_is_found_by_its_name_alone_and_only_it_is_cancelled(scheduler):
    job, bystander = submit(scheduler, 1, 200), submit(scheduler, 1, 200)
    eventually(lambda: phases(scheduler, Job(job.name)) == {0: "running"})
    cancel(scheduler, [Job(job.name)])
    eventually(lambda: phases(scheduler, job) == {0: "ended"})
    assert phases(scheduler, bystander)[0] != "ended"
    cancel(scheduler, [bystander, job])


def test_a_job_that_never_was(scheduler):
    assert tasks_of(scheduler, [Job("never")]) == []
    cancel(scheduler, [Job("never")])


@on_slurm
def test_the_submitters_variables_do_not_reach_a_task(scheduler, monkeypatch):
    swaying = {"SLURM_CPUS_PER_TASK": "2", "SLURM_CPU_BIND": "none", "SBATCH_PARTITION": "debug"}
    for name, value in {
        **swaying,
        "SBATCH_EXPORT": "NONE",
        "SQUEUE_STATES": "F",
        "MINE": "1",
    }.items():
        monkeypatch.setenv(name, value)
    job = submit(scheduler, 1, 0, cpus=3, partition="cpu", seconds=61)
    task = seen(scheduler, 0)
    assert task["job_id"] == f"{job.id}_0", "even one task is an array"
    environment = task["environment"]
    assert (environment["SLURM_CPUS_PER_TASK"], environment["SLURM_JOB_PARTITION"]) == ("3", "cpu")
    assert environment["MINE"] == "1"
    assert "SLURM_CPU_BIND" not in environment
    assert phases(scheduler, job)


@on_slurm
def test_limits_and_refusals(scheduler, capfd):
    limits = read_limits(Resources(partition="short")).limits
    assert [limit.value for limit in limits if limit.name == "MaxTime"] == [300]
    assert read_limits(Resources()).partition == "cpu"
    assert cpus_granted(Resources(exclusive=True)) == 8
    with pytest.raises(Refused, match="only cpu"):
        read_limits(Resources(partition="gpu-large"))
    with pytest.raises(Refused, match="nvalid partition"):
        submit(scheduler, 1, 0, partition="nowhere")
    with pytest.raises(Refused):
        cpus_granted(Resources(partition="cpu", cpus=4096))
    assert capfd.readouterr().err == ""


@on_slurm
def test_a_missing_configuration_is_said_at_once(scheduler, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", "/no/slurm.conf")
    with pytest.raises(Refused, match="does not exist"):
        read_limits(Resources())


@on_slurm
def test_holding_and_releasing(scheduler):
    request = Request(
        "held-" + secrets.token_hex(4),
        "tests.support.sleeper",
        [str(scheduler.logs), "0"],
        2,
        held=True,
    )
    job = scheduler.submit(request)
    first, second = sorted(tasks_of(scheduler, [job]), key=lambda task: task.index)
    assert first.is_held
    scheduler.act("release", [second])
    eventually(lambda: phases(scheduler, job) == {0: "queued", 1: "ended"})
    cancel(scheduler, [job])


@on_slurm
def test_a_pyslurm_that_ends_its_process_takes_nothing_down(scheduler, tmp_path, monkeypatch):
    job = submit(scheduler, 1, 0)
    (tmp_path / "pyslurm.py").write_text("import os; os.abort()")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    scheduler.use_pyslurm = True
    assert phases(scheduler, job)
    assert not scheduler.use_pyslurm


@on_slurm
def test_pyslurm_reads_what_the_commands_read(scheduler):
    if not importlib.util.find_spec("pyslurm"):
        pytest.skip("pyslurm builds only against Slurm 25.11")
    job = submit(scheduler, 5, 200, partition="short", cpus=4, seconds=120)
    eventually(lambda: list(phases(scheduler, job).values()).count("running") == 2)

    def read():
        return {replace(task, elapsed=0, reason="") for task in tasks_of(scheduler, [job])}

    by_commands = read()
    scheduler.use_pyslurm = True
    by_pyslurm = read()
    cancel(scheduler, [job])
    assert by_pyslurm == by_commands
    assert scheduler.use_pyslurm
