"""A real Slurm that misbehaves: by its own limits, or behind a site's wrapper."""

import json
import os
import re
import signal
import subprocess
import time

import pytest

from tests.conftest import need
from tests.support.cluster import QUICK, assert_ran_on_slurm, most_at_once, queue, slurm
from tests.support.lab import eventually, settings

pytestmark = pytest.mark.usefixtures("cluster")

ON_SLURM = ("--backend", "slurm")
WITHOUT_CLUSTERS = 'for a; do shift; [[ $a == --clusters=* ]] || set -- "$@" "$a"; done; $REAL "$@"'
ONLY_TRIAL = '[[ $* == *--test-only* ]] && exec $REAL "$@"'


def requested(lab):
    return [event["count"] for event in lab.events("tasks_requested")]


def test_a_lost_answer_failing_polls_a_banner_and_no_sacct(lab):
    lost = "echo 'Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1"
    lab.wrap("sbatch", f'{ONLY_TRIAL}\n$REAL "$@" >/dev/null; {lost}')
    polls = lab.path / "polls"
    lab.wrap(
        "squeue",
        f'echo >>{polls}; (($(wc -l <{polls}) % 4)) && exit 1; echo "Hello | user"; $REAL "$@"',
    )
    for program in ("sacct", "sacctmgr"):
        lab.wrap(program, "echo Slurm accounting storage is disabled >&2; exit 1")
    lab.model.script = lambda n: [f"echo {n} >value.txt; sleep 4"]
    lab.run(3, 1, *ON_SLURM, **QUICK)
    assert_ran_on_slurm(lab, 3)
    assert (requested(lab), lab.events("work_retried")) == ([1], [])
    assert lab.events("tasks_queued"), "the job was found by its name"


def test_later_queries_and_cancels_go_to_the_cluster_that_sbatch_named(lab):
    lab.wrap("sbatch", f'{ONLY_TRIAL}\necho "$($REAL "$@");alpha"')
    for program in ("squeue", "scancel"):
        lab.wrap(program, f'echo {program} "$@" >>{lab.path}/calls\n{WITHOUT_CLUSTERS}')
    lab.model.script = lambda n: ["sleep 200"]
    lab.start("run", lab.experiment, *ON_SLURM, *settings(2, 1, **QUICK))
    eventually(lambda: lab.model.loops_begun)
    lab.call("cancel")
    calls = (lab.path / "calls").read_text().splitlines()
    assert {call.split()[0] for call in calls if "--clusters=alpha" in call} == {
        "squeue",
        "scancel",
    }
    eventually(lambda: not queue(lab), 30)


def test_a_refusal_for_good_is_shown_and_leaves_no_job(lab):
    refuse = "echo 'sbatch: error: Your project has expired' >&2; exit 1"
    lab.wrap(
        "sbatch", f'{ONLY_TRIAL}\nmkdir {lab.path}/once 2>/dev/null && exec $REAL "$@"; {refuse}'
    )
    assert lab.run(9, 3, *ON_SLURM, code=1).stderr.count("Your project has expired") == 1
    eventually(lambda: not queue(lab), 30)


def test_a_full_queue_and_a_small_array_size_fail_no_node(lab, own_cluster):
    own_cluster("MaxArraySize=2", accounting=True)
    lab.wrap("sacctmgr", "exit 1")  # so that the limit is met, and not foreseen
    slurm("sacctmgr", "-i", "modify", "qos", "normal", "set", "MaxSubmitJobsPerUser=4")
    lab.model.script = lambda n: [f"echo {n} >value.txt; sleep 8"]
    lab.run(9, 6, *ON_SLURM, **QUICK)
    assert_ran_on_slurm(lab, 9)
    assert max(requested(lab)) == 2
    assert "REFUSED" in {event["state"] for event in lab.events("tasks_ended")}
    assert most_at_once([(r["started_at"], r["completed_at"]) for r in lab.reports()]) == 4


def test_status_says_why_tasks_wait_and_a_wait_without_end_stops_the_run(lab, own_cluster):
    own_cluster()
    slurm("scontrol", "update", "PartitionName=cpu", "State=DOWN")
    lab.wrap("sbatch", '[[ $* == *--test-only* ]] || exec $REAL "$@"')
    process = lab.start("run", lab.experiment, *ON_SLURM, *settings(2, **QUICK))
    eventually(lambda: lab.checkpoints and "the partition is closed" in lab.call("status").stdout)
    slurm("scontrol", "update", "PartitionName=cpu", "State=UP", "MaxTime=1")
    assert process.wait() == 1
    assert "PartitionTimeLimit" in lab.json("status")["reason"]
    lab.call("resume")
    assert_ran_on_slurm(lab, 2)


def test_one_query_a_poll_at_any_width(lab, own_cluster):
    own_cluster()
    lab.model.script = lambda n: ["sleep 200"]
    lab.start("run", lab.experiment, *ON_SLURM, *settings(30, 8, slurm__poll="2s"))
    eventually(lambda: len(lab.model.loops_begun) == 8, 200)
    slurm("sdiag", "--reset")
    began = time.monotonic()
    time.sleep(10)
    counts = dict(re.findall(r"(REQUEST_\w+) +\( *\d+\) count:(\d+)", slurm("sdiag")))
    polls = (time.monotonic() - began) / 2 + 1
    print(counts)
    job_queries = sum(int(count) for name, count in counts.items() if "_JOB_" in name)
    assert 1 <= job_queries <= polls
    assert all(int(count) <= polls for count in counts.values())


def test_a_search_outlives_its_head_jobs_time_limit_twice(lab):
    def script(n):
        is_third_head = len(lab.events("started")) >= 3
        return [f"echo {n} >value.txt", *["sleep 3"] * (0 if is_third_head else 70)]

    lab.model.script = script
    lab.call("submit", lab.experiment, *settings(4, 2, slurm__head_time="1m"))
    assert_ran_on_slurm(lab, 4)
    assert [event["is_successor"] for event in lab.events("started")] == [False, True, True]
    assert len(lab.model.loops_begun) == 3, "the running nodes were adopted"


@pytest.mark.parametrize("how", ["preempted", "killed", "cancelled at once"])
def test_the_successor_takes_over_from_a_head_that_is(how, lab, own_cluster):
    own_cluster()
    lab.model.script = lambda n: [
        f"echo {n} >value.txt",
        *["sleep 1"] * 70 * (len(lab.events("started")) < 2),
    ]
    said = lab.call("submit", lab.experiment, *settings(2, slurm__head_partition="short")).stderr
    eventually(lambda: lab.model.loops_begun)
    if how == "preempted":
        slurm(
            "sbatch",
            "--partition=urgent",
            "--exclusive",
            "-c8",
            "--output=/dev/null",
            "--wrap=sleep 3",
        )
    elif how == "killed":
        holder = json.loads((lab.checkpoint / "leases/1").read_text())
        os.kill(holder["process"]["pid"], signal.SIGKILL)
    else:
        slurm("scancel", "--signal=KILL", re.search(r"job (\d+)", said)[1])
        assert lab.ending()["state"] == "cancelled"
        eventually(lambda: not queue(lab), 30)
        return
    assert_ran_on_slurm(lab, 2)
    assert (len(lab.events("started")), lab.model.loops_begun) == (2, [1])


@pytest.mark.parametrize("size", ["600k", "160k"])
def test_a_full_disk_stops_the_run_whole(lab, size):
    need(os.geteuid() == 0, "root, to mount a small disk")
    disk = lab.path / "checkpoints"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", disk], check=True)
    try:

        def script(n):
            if n == 2 and len(lab.model.loops_begun) == 2:
                subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)
                subprocess.run(
                    ["dd", "if=/dev/zero", f"of={disk}/.ballast", "bs=1k", "count=200"],
                    capture_output=True,
                )
            return [f"echo {n} >value.txt; head -c {500_000 * (n == 2)} /dev/zero >table"]

        lab.model.script = script
        assert "No space left" in lab.run(4, 1, *ON_SLURM, code=1, **QUICK).stderr
        eventually(lambda: not queue(lab), 30)
        assert lab.json("status")["best"]["metrics"]["score"] == 1
        subprocess.run(["mount", "-o", "remount,size=20m", disk], check=True)
        lab.call("resume")
        assert_ran_on_slurm(lab, 4)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_cancel_that_slurm_misses_fails_and_can_be_repeated(lab):
    lab.wrap("sbatch", 'exec $REAL --begin=now+1hour "$@"')
    lab.wrap("scancel", "echo Unable to contact slurm controller >&2; exit 1")
    lab.call("submit", "experiment", "--head", "login")
    eventually(lambda: queue(lab))
    assert "did not cancel" in lab.call("cancel", code=1).stderr
    lab.wrap("scancel", 'exec $REAL "$@"')
    lab.call("cancel")
    assert not queue(lab)
    assert lab.json("status")["tasks"] == {"queued": 0, "running": 0}


def test_a_head_job_waits_out_an_outage_and_replaces_a_cancelled_successor(lab):
    def successors():
        return [job for job, state in queue(lab).items() if state == "PENDING" and "_" not in job]

    lab.call("submit", "experiment", *settings(2, **QUICK))
    lab.model.intercept = lambda _: (503, {"error": "Loading"})
    eventually(lambda: lab.events("work_claimed"))
    [first] = eventually(successors)
    slurm("scancel", first)
    assert eventually(successors) != [first]
    lab.model.intercept = lambda _: None
    assert_ran_on_slurm(lab, 2)


def test_maintenance_does_not_stop_a_submission_nor_a_silent_slurm_a_resume(lab, own_cluster):
    own_cluster()
    slurm("scontrol", "update", "NodeName=n[1-3]", "State=DRAIN", "Reason=maintenance")
    lab.call("submit", "experiment", "--head", "login", *settings(2, **QUICK))
    lab.call("cancel")
    slurm("scontrol", "update", "NodeName=n[1-3]", "State=RESUME")
    lab.wrap("scontrol", "echo Socket timed out on send/recv operation >&2; exit 1")
    assert "Try again" in lab.call("resume", *settings(slurm__cpus=2), code=2).stderr
    lab.call("resume")
    assert_ran_on_slurm(lab, 2)
