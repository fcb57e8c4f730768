"""`mpirun` across the machines of a real allocation."""

import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from ari_hpc.sandbox.ranks import SandboxWithRanks
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.settings.schema import SlurmSettings
from tests.sandbox.support import alive, long_sleep, running, runtime_and_view
from tests.support.lab import eventually, write_files

pytestmark = pytest.mark.anyio


@pytest.fixture
def make(cluster, tmp_path, monkeypatch):
    request = ["salloc", "--no-shell", "--nodes=2", "--ntasks=4", "--time=5"]
    granted = subprocess.run(request, capture_output=True, text=True, check=True).stderr
    job = re.search(r"Granted job allocation (\d+)", granted)[1]
    monkeypatch.setenv("SLURM_JOB_ID", job)

    def make(runtime, view):
        view = replace(view, network=True, variables={"ARI_RANKS": "4"})
        (tmp_path / "work").mkdir()
        shape = SlurmSettings(nodes=2, ranks=4)
        return SandboxWithRanks(runtime, view, tmp_path / "work", tmp_path, [], shape)

    yield make
    subprocess.run(["scancel", job], check=True)


async def test_a_rank_may_end_before_the_others_have_started(make, tmp_path):
    real, view = runtime_and_view("apptainer host", tmp_path)
    # On each machine, one container starts at once, and the others well after that has ended.
    script = f"""#!/bin/bash
        if [[ $* =~ /dev/shm/(ari-shm-[0-9a-f]+-[0-9]+) ]]; then
          first={tmp_path}/${{BASH_REMATCH[1]}}
          if ! mkdir $first 2>/dev/null; then until [ -e $first/ended ]; do sleep 1; done; sleep 1; fi
        fi
        PATH={real.program.parent}:$PATH {real.program} "$@"
        code=$?; touch ${{first:-{tmp_path}}}/ended; exit $code"""
    slow = write_files(tmp_path, {"slow": script}) / "slow"
    slow.chmod(0o755)
    async with make(Runtime("apptainer", slow), view) as sandbox:
        done = await sandbox.run("mpirun sh -c 'echo $PMIX_RANK'", 120)
    assert (done.exit_code, sorted(done.text.split())) == (0, ["0", "1", "2", "3"])
    folders = [Path("/dev/shm", first.name) for first in tmp_path.glob("ari-shm-*")]
    assert [folder.exists() for folder in folders] == [False, False]


async def test_the_exit_code_is_that_of_the_rank_that_failed(make, tmp_path):
    async with make(*runtime_and_view("apptainer host", tmp_path)) as sandbox:
        done = await sandbox.run("mpirun sh -c '[ $PMIX_RANK = 1 ] && exit 3; sleep 300'", 120)
    assert done.exit_code == 3


async def test_mpirun_ends_when_its_ranks_are_lost(make, tmp_path, monkeypatch):
    async with make(*runtime_and_view("bubblewrap host", tmp_path)) as sandbox:
        background = "(mpirun sh -c 'touch up; sleep 300'; echo $? >code) 2>said &"
        await sandbox.run(f"{background} until [ -e up ]; do sleep 0.1; done", 120)
        done = await sandbox.run("until [ -s code ]; do sleep 0.1; done; cat said code", 20)
        assert done.text.endswith("ended with the command that started them\n2\n")
        with monkeypatch.context() as patch:
            patch.setenv("PATH", "/nowhere")
            done = await sandbox.run("mpirun true", 20)
        assert (done.exit_code, "could not be started" in done.text) == (2, True)


def holders_of(image):
    found = psutil.process_iter(["name", "open_files", "uids"])
    fuse = (p for p in found if "squashfuse" in p.info["name"] and p.info["uids"][0] == os.getuid())
    return {p for p in fuse if any(file.path == str(image) for file in p.info["open_files"] or ())}


@pytest.mark.parametrize("kind", ["apptainer sif", "none host"])
@pytest.mark.parametrize("ending", ["true", "false", "kill"])
async def test_nothing_outlives_the_ranks(make, tmp_path, kind, ending):
    runtime, view = runtime_and_view(kind, tmp_path)
    sleep = long_sleep()
    all_up = "until [ -e 0 -a -e 1 -a -e 2 -a -e 3 ]; do sleep 0.1; done"
    rank = f"(setsid {sleep} >&- 2>&- &); touch $PMIX_RANK; {all_up}"
    command = {
        "true": f"mpirun sh -c '{rank}'",
        "false": f"mpirun sh -c '{rank}; [ $PMIX_RANK != 1 ] && {sleep}'",
        "kill": f"mpirun sh -c '{rank}; {sleep}' & {all_up}; kill -9 $PPID",
    }[ending]
    async with make(runtime, view) as sandbox:
        done = await sandbox.run(command, 120)
    assert done.exit_code == {"true": 0, "false": 1, "kill": None}[ending]
    assert len([*(tmp_path / "work").iterdir()]) == 4
    eventually(lambda: not alive([*running(sleep), *holders_of(view.image)]), 20)
