"""Quotas on the real Slurm: by the policy alone, and by the QOS that `admin apply` makes of it."""

import re
import subprocess
import time

import pytest

from tests.support.cluster import QUICK, become_unprivileged, most_at_once, queue, slurm
from tests.support.lab import FRONT_MATTER, eventually, settings

pytestmark = pytest.mark.usefixtures("cluster")

POLICY = """
defaults: {slurm: {partition: cpu}}
partitions:
  cpu: {max_tasks_per_user: %d, max_cpus: 4, max_mem: 4G, max_nodes: 2, max_time: 20m,
        max_gpus: 0, core_hours_per_run: 50}
"""


def all_finish(lab):
    def states():
        time.sleep(1)
        found = {run["state"] for run in lab.json("list")}
        return found.isdisjoint({"queued", "running"}) and found

    assert eventually(states, 280) == {"finished"}


def accounts(*columns):
    listing = slurm("sacct", "-aXnP", "-S", "now-1hours", "-o", ",".join(columns))
    return [line.split("|") for line in listing.splitlines()]


@pytest.mark.parametrize(
    ("excess", "limit"),
    [
        ("slurm: {cpus: 5}", "max_cpus"),
        ("slurm: {ranks: 3, cpus: 2}", "max_cpus"),
        ("slurm: {exclusive: true}", "max_cpus"),
        ("slurm: {mem: 5G}", "max_mem"),
        ("slurm: {gpus: 1}", "max_gpus"),
        ("slurm: {time: 21m}", "max_time"),
        ("slurm: {partition: short}", "partitions"),
        ("budget: {core_hours: 51}", "core_hours_per_run"),
    ],
)
def test_an_excess_is_refused_with_the_limits_name_and_who_set_it(lab, excess, limit):
    lab.set_policy(POLICY % 2)
    lab.describe(f"{FRONT_MATTER}\n{excess}")
    assert re.search(
        rf"{limit}.* in the policy .*policy.yaml", lab.call("submit", "experiment", code=2).stderr
    )
    assert not lab.checkpoints
    assert not lab.model.requests


def test_a_dry_run_shows_the_narrowed_scripts_and_the_most_that_it_can_cost(lab):
    lab.set_policy(POLICY % 2)
    done = lab.call(
        "submit", "experiment", "--dry-run", *settings(11, 8, slurm__cpus=3, budget__tokens="2M")
    )
    assert "narrowed from 8 to 2: max_tasks_per_user" in done.stderr
    for line in ("--array=0-1", "--cpus-per-task=3", "--time=20", "--hold", "ari_hpc head"):
        assert line in done.stdout
    assert "At most 14.0 core-hours and 2,000,000 tokens" in done.stdout
    assert not lab.checkpoints
    assert not queue(lab)


def test_two_runs_share_a_quota_that_only_the_policy_knows(lab, own_cluster):
    own_cluster()
    lab.set_policy(POLICY % 3)
    lab.model.script = lambda n: [f"echo {n} >value.txt; sleep 2"]
    for _ in range(2):
        lab.call(
            "submit", "experiment", "--head", "login", *settings(8, 8, slurm__pack="6s", **QUICK)
        )
    assert "to 3" in lab.call("steer", lab.checkpoint, *settings(width=50)).stderr
    assert (
        "core_hours_per_run"
        in lab.call("steer", lab.checkpoint, *settings(budget__core_hours=99), code=2).stderr
    )
    all_finish(lab)
    rows = (row.split() for row in slurm("squeue", "-hr", "-t", "all", "-o", "%S %e").splitlines())
    assert most_at_once(list(rows)) == 3
    assert len(lab.reports()) == 16


@pytest.mark.timeout(600)
def test_an_unprivileged_user_under_the_qos_of_admin_apply(lab, own_cluster, installed):
    own_cluster(accounting=True)
    lab.set_policy(POLICY % 4)
    assert "Slurm has no such limit" in lab.call("admin", "check").stdout
    assert "MaxJobsPerUser=4" in lab.call("admin", "apply").stdout
    assert "ari-cpu" not in slurm("sacctmgr", "show", "qos"), "nothing is run without --yes"
    for _ in range(2):
        lab.call("admin", "apply", "--yes")
    checked = lab.call("admin", "check").stdout
    assert "Slurm enforces the same limits" in checked
    assert "does not enforce the rest of a policy, such as a run's hours" in checked

    admin = lab.program
    become_unprivileged(lab, installed)
    del lab.env["ARI_CLUSTER_POLICY"]  # only Slurm binds a user who would rather not be bound
    for excess, limit in [
        ({"slurm__cpus": 5}, "MaxTRESPerJob"),
        ({"slurm__time": "21m"}, "MaxWall"),
    ]:
        refusal = lab.call("submit", "experiment", *settings(**excess), code=2).stderr
        assert re.search(f"{limit} is .* in Slurm's QOS ari-cpu", refusal)

    lab.model.script = lambda n: [f"echo {n} >value.txt; sleep 3"]
    budget = settings(10_000, 8, slurm__cpus=2, budget__core_hours=0.1, **QUICK)
    assert "narrowed from 8 to 3" in lab.call("submit", "experiment", *budget).stderr
    assert (
        "narrowed from 8 to 2" in lab.call("submit", "experiment", *settings(8, 8, **QUICK)).stderr
    )
    all_finish(lab)
    eventually(lambda: not queue(lab))
    eventually(lambda: "RUNNING" not in str(accounts("State")))
    spans = [row[:2] for row in accounts("Start", "End", "ElapsedRaw") if int(row[2])]
    assert most_at_once(spans) == 4

    budgeted = lab.checkpoints[0].name
    assert "`budget.core_hours` is spent" in lab.json("status", budgeted)["reason"]
    charged = (
        sum(int(seconds) for name, seconds in accounts("JobName", "CPUTimeRAW") if budgeted in name)
        / 3600
    )
    counted = lab.json("usage", budgeted)["core_hours"]["spent"]
    print(f"sacct: {charged:.4f} core-hours; counted: {counted:.4f}; budget: 0.1")
    assert 0.02 < charged <= counted <= 0.1
    lab.program = admin
    [row] = [row for row in lab.json("admin", "usage") if row["run"] == budgeted]
    assert (row["user"], row["partition"], row["core_hours"]) == (
        "daemon",
        "cpu",
        pytest.approx(charged),
    )


def test_a_head_job_that_would_take_the_last_slot_is_caught(lab, own_cluster):
    own_cluster(accounting=True)
    slurm("sacctmgr", "-i", "modify", "user", "root", "set", "MaxJobs=2")
    lab.model.script = lambda n: ["sleep 200"]
    lab.call("submit", "experiment")
    refusal = lab.call("submit", "experiment", code=2).stderr
    assert re.search(r"(?s)no room for a task: MaxJobs is 2.*--head login", refusal)
    eventually(lambda: lab.model.loops_begun)
    lab.call("cancel")

    slurm("sacctmgr", "-i", "modify", "user", "root", "set", "MaxJobs=1")
    (lab.path / "ari_head.sbatch").write_text(lab.call("template", "head").stdout)
    by_hand = ["sbatch", "--wait", "ari_head.sbatch", "experiment"]
    assert subprocess.run(by_hand, cwd=lab.path, env=lab.env).returncode == 2
    assert "no room for a task" in next(lab.path.glob("ari-head-*.log")).read_text()


def test_a_head_job_that_would_sit_on_the_only_machine_is_caught(lab):
    whole = settings(slurm__partition="gpu", slurm__exclusive=True)
    assert (
        "no room for a task: TotalCPUs" in lab.call("submit", "experiment", *whole, code=2).stderr
    )


def test_a_dead_runs_held_task_and_a_rerouted_partition_starve_nobody(lab, own_cluster):
    own_cluster()
    lab.set_policy("partitions: {cpu: {max_tasks_per_user: 1}}")
    dead = ["--job-name=ari-dead-abcdef-1", "--array=0", "--output=/dev/null", "--partition=gpu"]
    slurm("sbatch", "--hold", *dead, "--wrap=true")
    lab.wrap("sbatch", 'exec $REAL --partition=gpu "${@/--partition=cpu/--partition=gpu}"')
    lab.run(2, 1, "--backend", "slurm", slurm__time="5m", **QUICK)
    assert [report["slurm_partition"] for report in lab.reports()] == ["gpu", "gpu"]


def test_a_run_goes_on_under_the_quota_as_it_is_then(lab):
    def quota(tasks, hours):
        limits = f"max_tasks_per_user: {tasks}, core_hours_per_run: {hours}"
        lab.set_policy(f"partitions: {{cpu: {{{limits}}}}}\nsandbox: {{network: false}}")

    quota(1, 50)
    lab.run(1, 3, "--backend", "slurm", measure__confirm_top=0, **QUICK)
    quota(2, 20)
    assert "from 3 to 2" in lab.call("resume", *settings(2)).stderr
    assert lab.json("usage")["core_hours"]["budget"] == 20
    for command in ("resume", "paper", "ors run"):
        for excess in (settings(budget__core_hours=21), settings(web__enabled=True)):
            assert "policy.yaml" in lab.call(*command.split(), *excess, code=2).stderr


def test_a_qos_can_waive_the_partitions_time_limit(lab, own_cluster):
    own_cluster(accounting=True)
    slurm("scontrol", "update", "PartitionName=cpu", "MaxTime=10")
    slurm("sacctmgr", "-i", "add", "qos", "long", "Flags=PartitionTimeLimit", "MaxWall=60")
    slurm("sacctmgr", "-i", "modify", "user", "root", "set", "qos+=long")
    wanted = {"slurm__time": "30m", "measure__confirm_top": 0, **QUICK}
    assert "MaxTime" in lab.run(1, 1, "--backend", "slurm", code=2, **wanted).stderr
    lab.run(1, 1, "--backend", "slurm", slurm__qos="long", **wanted)


def test_no_command_takes_the_place_of_a_queued_head_job(lab):
    lab.wrap("sbatch", 'exec $REAL --hold "$@"')
    lab.call("submit", "experiment")
    assert "is under way" in lab.call("paper", code=2).stderr
    assert lab.json("status")["state"] == "queued"
    lab.call("cancel")
    assert not queue(lab)
