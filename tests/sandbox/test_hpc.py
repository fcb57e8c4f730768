"""GPUs, MPI ranks, modules and sub-jobs, through whole searches."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.conftest import need
from tests.support.cluster import QUICK, queue
from tests.support.lab import REPOSITORY, eventually, write_files
from tests.support.scripted_model import call

ON_SLURM = ("--backend", "slurm")
OVER_LOOPBACK = {"sandbox__network": True, "sandbox__variables__OMPI_MCA_btl_tcp_if_include": "lo"}


def results(lab, node=1):
    entries = lab.json("logs", lab.checkpoint, node)
    return [entry["text"] for entry in entries if entry["kind"] == "result"]


@pytest.mark.parametrize("backend", ["local", "slurm"])
def test_ranks_for_trials_and_for_measurements(lab, backend, request):
    need(shutil.which("mpicc"), "Open MPI")
    if backend == "slurm":
        request.getfixturevalue("cluster")
        lab.experiment = REPOSITORY / "examples/mpi_heat"
        assert "need the network" in lab.run(2, 1, *ON_SLURM, code=2).stderr
    lab.experiment = REPOSITORY / "examples/mpi_heat"
    identity = "$PMIX_RANK ${SLURM_NODEID:-0} $ARI_CURRENT_NODE_ID $OPENAI_API_KEY"
    look = f"echo {identity} $(ls {lab.path} 2>/dev/null) >rank$PMIX_RANK"
    lab.model.script = lambda n: [
        call("describe_allocation"),
        call("run_ranks", command=look),
        "cat rank?; mpirun -n 1 sh -c 'exit 3' 2>/dev/null >&2",
        call("run_ranks", command="sleep 200", timeout_seconds=3),
        "mpicc -O2 heat.c -o heat && for seed in 1 2 3; do mpirun -n 4 ./heat $seed; done",
    ]
    network = OVER_LOOPBACK if backend == "slurm" else {}
    lab.run(2, 1, "--backend", backend, measure__repeats=1, measure__confirm_top=0, **network)
    assert [report["metrics"]["max_error"] < 1e-12 for report in lab.reports()] == [True, True]
    facts, launched, listing, stopped, warnings, _ = results(lab)
    assert (launched, warnings) == ("[no output]", "[no output]")
    *ranks, ending = (line.split() for line in listing.splitlines())
    assert "MPI ranks: 4" in facts
    assert [(rank[0], rank[2:]) for rank in ranks] == [(str(n), ["node_0001"]) for n in range(4)]
    assert len({rank[1] for rank in ranks}) == (2 if backend == "slurm" else 1)
    assert ending == ["[exit", "code", "3]"]
    assert "Stopped after 3s" in stopped


@pytest.mark.usefixtures("cluster")
def test_each_task_sees_the_gpu_that_slurm_gave_it(lab):
    lab.model.script = lambda n: [f"echo {n} >value.txt; echo $CUDA_VISIBLE_DEVICES >gpu; sleep 8"]
    lab.run(3, 2, *ON_SLURM, slurm__partition="gpu", slurm__gpus=1)
    assert {lab.file(node, "work/gpu").read_text() for node in (1, 2)} == {"0\n", "1\n"}
    assert lab.json("usage")["gpu_hours"]["spent"] > 16 / 3600


def test_gpu_libraries_that_do_not_suit_the_image_fail_no_node(lab):
    mismatch = (
        "libc.so.6: version \\`GLIBC_2.38' not found (required by /.singularity.d/libs/libGL.so)"
    )
    lab.write({"evaluator/score.sh": f'echo "{mismatch}" >&2; exit 1'})
    assert "GPU's libraries" in lab.run(2, code=1, slurm__gpus=1, bfts__max_attempts=1).stderr
    assert (lab.reports(), lab.json("status")["state"]) == ([], "paused")


def test_a_code_that_needs_a_module_to_build(lab):
    need(Path("/usr/share/modules").exists() or "MODULESHOME" in os.environ, "a module system")
    prefix = write_files(
        lab.path / "sw/answer",
        {"include/answer.h": "int answer(void);", "lib/a.c": "int answer(void){return 42;}"},
    )
    subprocess.run(["cc", "-shared", "-o", "libanswer.so", "a.c"], cwd=prefix / "lib", check=True)
    paths = {"CPATH": "include", "LIBRARY_PATH": "lib", "LD_LIBRARY_PATH": "lib"}
    lines = [f"prepend-path {name} {prefix}/{folder}" for name, folder in paths.items()]
    write_files(lab.path, {"modules/answer/1.0": "\n".join(["#%Module", *lines])})
    lab.env["MODULEPATH"] = str(lab.path / "modules")
    main = '#include <answer.h>\nint main(){printf("{\\"score\\": %d}", answer());}'
    lab.write(
        {
            "start/main.c": main,
            "evaluator/score.sh": "cc -include stdio.h main.c -lanswer && ./a.out",
        }
    )
    assert "answer.h" in lab.run(1, code=2).stderr
    lab.call("resume", "--set", "sandbox.modules=answer/1.0")
    assert lab.reports()[0]["metrics"]["score"] == 42


@pytest.mark.usefixtures("cluster")
def test_sub_jobs_run_sandboxed_and_end_with_their_node(lab):
    lab.model.script = lambda n: [
        "echo 5 >value.txt",
        call("submit_job", command="cat value.txt; echo $OPENAI_API_KEY; echo 7 >made", minutes=1),
        call("submit_job", command="true", minutes=1),
        call("watch_job", job=1),
        "cp /jobs/1/work/made value.txt",
        call("submit_job", command="true", minutes=600),
        call("watch_job", job=2),
        call("submit_job", command="sleep 200", minutes=5),
        call("watch_job", job=3, wait_seconds=3),
    ]
    lab.run(2, 1, *ON_SLURM, slurm__sub_jobs=1, **QUICK)
    said = results(lab)
    assert "You may have 1 at once" in said[2]
    assert said[3].split() == ["5", "[exit", "code", "0]"]
    assert "at most 58m" in said[6]
    assert lab.reports()[1]["metrics"]["score"] == 7
    assert sum(bool(event["sub_job"]) for event in lab.events("tasks_requested")) == 2
    eventually(lambda: not queue(lab), 30)


def test_a_sub_job_for_which_no_slot_can_come_free_is_refused(lab, own_cluster):
    own_cluster()
    lab.set_policy("partitions: {cpu: {max_tasks_per_user: 1}}")
    lab.model.script = lambda n: [
        call("submit_job", command="true", minutes=1),
        call("watch_job", job=1),
    ]
    lab.run(2, 1, *ON_SLURM, slurm__sub_jobs=1)
    assert "no slot can come free" in results(lab)[1]
