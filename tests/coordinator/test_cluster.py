"""Whole searches on the private Slurm."""

import hashlib
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.cluster import AS_USER, QUICK, assert_ran_on_slurm, become_unprivileged, queue
from tests.support.images import make_folder_image
from tests.support.lab import SCORE_SH, eventually, settings

pytestmark = pytest.mark.usefixtures("cluster")


def test_submit_packs_nodes_into_array_tasks(lab):
    done = lab.call("submit", lab.experiment, *settings(8, 2, slurm__cpus=2))
    assert done.stdout == f"{lab.checkpoint.name}\n"
    assert lab.json("status")["state"] in ("queued", "running")
    assert_ran_on_slurm(lab, 8)
    assert len({report["slurm_job_id"] for report in lab.reports()}) <= 2


def test_with_no_pack_each_node_has_a_task(lab):
    lab.run(3, 2, "--backend", "slurm", slurm__pack=0)
    assert len({report["slurm_job_id"] for report in lab.reports()}) == 3


def test_scancel_of_the_head_ends_the_run_and_resume_queues_it_again(lab):
    lab.model.script = lambda n: ["sleep 200"]
    head = re.search(
        r"job (\d+)", lab.call("submit", lab.experiment, *settings(3, 2, **QUICK)).stderr
    )[1]
    eventually(lambda: len(lab.model.loops_begun) == 2)
    subprocess.run(["scancel", head], check=True)
    assert lab.ending()["state"] == "cancelled"
    eventually(lambda: not queue(lab), 30)
    lab.model.script = lambda n: [f"echo {n} >value.txt"]
    assert "Queued as" in lab.call("resume").stderr
    assert_ran_on_slurm(lab, 3)


def test_a_queued_run_can_be_cancelled(lab):
    lab.wrap("sbatch", 'exec $REAL --hold "$@"')
    lab.call("submit", lab.experiment)
    assert lab.json("status")["state"] == "queued"
    assert "queued already" in lab.call("resume", code=2).stderr
    assert "cancelled" in lab.call("cancel", lab.checkpoint).stdout
    assert not queue(lab)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"slurm__partition": "gpu-large"}, "no partition `gpu-large`"),
        ({"slurm__time": "2h"}, "MaxTime is 1h"),
        ({"slurm__mem": "1T"}, "Slurm: "),
        ({"slurm__cpus": 4096}, "TotalCPUs is 24"),
        ({"slurm__head_partition": "nowhere"}, "no partition `nowhere`"),
    ],
)
def test_what_slurm_would_never_run_is_refused_with_nothing_left_behind(lab, wrong, message):
    assert message in lab.call("submit", lab.experiment, *settings(**wrong), code=2).stderr
    assert not lab.checkpoints


def test_tasks_that_cannot_start_stop_the_run_with_their_words(lab):
    broken = "echo module: not found; exit 1"
    done = lab.run(3, 1, "--backend", "slurm", code=1, slurm__setup=broken, **QUICK)
    assert "module: not found" in done.stderr


@pytest.mark.timeout(600)
def test_an_unprivileged_user_with_a_venv_in_their_home(lab, installed):
    become_unprivileged(lab, installed)
    venv = ["/usr/bin/python3", "-m", "venv", "--without-pip", lab.path / "science"]
    subprocess.run(venv, check=True)
    (next(lab.path.glob("science/lib/*/site-packages")) / "units.py").write_text("SCALE = 10")
    score = "print(json.dumps({'score': units.SCALE * $(cat value.txt)}))"
    lab.write({"evaluator/score.sh": f'python -c "import json, units; {score}"'})
    lab.model.script = lambda n: [f"echo {n} >value.txt; id -u >uid; ls -A {lab.path} >home"]
    make_folder_image(lab.path / "tiny")
    wanted = settings(4, 2, sandbox__environment="~/science", sandbox__runtime="apptainer")

    lab.call("submit", lab.experiment, *wanted)
    assert_ran_on_slurm(lab, 4)
    assert lab.json("status")["best"]["metrics"]["score"] == 30
    assert lab.file(1, "work/uid").read_text() == "1\n"
    assert lab.file(1, "work/home").read_text() == "science\n"
    lab.call("delete", lab.checkpoint.name)

    (lab.path / "ari_head.sbatch").write_text(lab.call("template", "head").stdout)
    sbatch = [*AS_USER, "sbatch", "ari_head.sbatch", "experiment", *wanted]
    subprocess.run(sbatch, cwd=lab.path, env=lab.env, check=True)
    eventually(lambda: lab.checkpoints)
    assert_ran_on_slurm(lab, 4)
    assert "better than the baseline" in next(lab.path.glob("ari-head-*.log")).read_text()
    lab.call("delete", lab.checkpoint.name)

    # Where /dev/fuse is root's alone, this SIF has to be unpacked. Files that a node has made
    # unreadable also matter only to such a user.
    sif = lab.call("image", "build", "tiny").stdout.strip()
    lab.write({"evaluator/score.sh": SCORE_SH})
    lab.model.script = lambda n: ["ls /etc/tiny-image && echo 4 >value.txt; chmod 0 value.txt ."]
    lab.run(2, sandbox__image=sif)
    child, digest = lab.reports()[1], hashlib.sha256(Path(sif).read_bytes()).hexdigest()
    assert (child["metrics"]["score"], child["image_digest"]) == (4, f"sha256:{digest}")
