"""On the Slurm that SLURM_CONF names: short nodes, busy slots, and loops that share a task."""

import random
import shutil
import subprocess
import time
from datetime import datetime

from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.view import Mount, View, all_mounts, root_folder_for
from benchmarks.bench import DRIVERS, expect_successes, new_lab, peer, run_peer, say, timed
from tests.support.scripted_model import kind_of

JOBS, WIDTH = 192, 8
ON_SLURM = ("--backend", "slurm")


def short_nodes():
    with new_lab() as lab:
        lab.model.script = lambda n: [f"echo {n} >value.txt; sleep 1"]
        took = timed(lab.run, JOBS + 1, WIDTH, *ON_SLURM)
        expect_successes(lab, JOBS + 1)
    return took


def through_submitit():
    """Each job starts one container, with the command line that ari-hpc uses."""
    with new_lab() as lab:
        view, runtime = View(None), Runtime.require("apptainer")
        mounts = all_mounts(view, [Mount(lab.experiment, "/work")], lab.path)
        container = runtime.command(view, root_folder_for(mounts, lab.path), mounts)
        lab.env["PATH"] = f"{runtime.program.parent}:{lab.env['PATH']}"
        command = [peer("submitit") / "python", DRIVERS / "with_submitit.py", JOBS, WIDTH]
        return timed(run_peer, lab, *command, *container, "sleep", "1")


def bare_array():
    """Until the queue is empty; `sbatch --wait` would notice that late."""
    array = ["sbatch", "--parsable", f"--array=1-{JOBS}%{WIDTH}", "--output=/dev/null"]

    def wait():
        job = subprocess.check_output([*array, "--wrap=sleep 1"], text=True).strip()
        loop = f'while [ -n "$(squeue --noheader --job={job})" ]; do sleep 0.5; done'
        subprocess.run(["sh", "-c", loop], check=True)

    return timed(wait)


def spans_of(lab):
    ends = ("started_at", "completed_at")
    children = (report for report in lab.reports() if report["parent_id"])
    return [
        [datetime.fromisoformat(report[end]).timestamp() for end in ends] for report in children
    ]


def slots_busy(width=16):
    """From the first moment that all slots are in use until the last node starts."""
    draw = random.Random(2)
    sleeps = [min(8 * draw.lognormvariate(0, 1), 80) for _ in range(32 * width)]
    with new_lab(0.1) as lab:
        lab.model.script = lambda n: [f"echo {n} >value.txt; sleep {sleeps[n]:.2f}"]
        lab.run(8 * width, width, *ON_SLURM)
        spans = sorted(spans_of(lab))
    first, last = spans[width - 1][0], spans[-1][0]
    busy = sum(max(min(end, last) - max(start, first), 0) for start, end in spans)
    return busy / (width * (last - first))


def allocated_seconds(loops):
    """For a node whose model takes 4.5 s and whose command 1.5 s, on two tasks."""
    nodes = 16 * loops
    with new_lab(0, lambda request: kind_of(request) == "agent" and time.sleep(2.25)) as lab:
        lab.model.script = lambda n: [f"echo {n} >value.txt; sleep 1.5"]
        lab.run(nodes + 1, 2 * loops, *ON_SLURM, slurm__loops_per_task=loops)
        expect_successes(lab, nodes + 1)
        return 3600 * lab.json("usage")["core_hours"]["spent"] / nodes


if __name__ == "__main__" and not shutil.which("sbatch"):
    print("This needs Slurm; see docs/development.md.")
elif __name__ == "__main__":
    say(f"{JOBS} one-second nodes on {WIDTH} slots: ari-hpc", f"{short_nodes():.1f} s")
    say("  submitit, one container a job", f"{through_submitit():.1f} s")
    say("  a bare array of sleeps", f"{bare_array():.1f} s")
    say("16 slots busy, with uneven node times", f"{slots_busy():.1%}")
    for count in (1, 5):
        say(
            f"allocated core-seconds a node, {count} loops a task",
            f"{allocated_seconds(count):.2f}",
        )
