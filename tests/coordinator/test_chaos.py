"""Seeded faults against a real Slurm of this test's own. ARI_TEST_FAULTS sets how many."""

import json
import os
import random
import shutil
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.conftest import need
from tests.support.cluster import slurm
from tests.support.lab import eventually, settings

FAULTS = int(os.environ.get("ARI_TEST_FAULTS", 14))
FILE_DELAY = 2


@pytest.fixture
def late_files(lab, tmp_path):
    """The coordinator and the tasks see the workspace through two caches, as over NFS."""
    need(shutil.which("bindfs") and os.geteuid() == 0, "bindfs, and root")
    views = head, tasks = tmp_path / "head", tmp_path / "workspace"
    caching = ",".join(f"{kind}_timeout={FILE_DELAY}" for kind in ("negative", "entry", "attr"))
    for view in views:
        view.mkdir()
        subprocess.run(["bindfs", "-o", caching, lab.path, view], check=True)
    enter = f'mount --bind {head} {tasks} && cd {tasks} && exec "$@"'
    lab.program = ["unshare", "--mount", "sh", "-c", enter, "sh", *lab.program]
    yield tasks
    lab.close()
    for view in views:
        subprocess.run(["umount", "--lazy", view], check=True)


class Chaos:
    def __init__(self, lab, cluster, workspace):
        self.workspace = f"{workspace}/"
        self.lab, self.cluster, self.draw = lab, cluster, random.Random(7)
        self.counts = Counter()

    def strike(self):
        faults = [self.kill_coordinator, self.kill_task, self.cancel_task, self.requeue_task]
        faults += [self.down_machine, self.freeze_slurmctld, self.drop_model]
        while self.counts.total() < FAULTS or len(self.counts) < len(faults):
            for fault in self.draw.sample(faults, len(faults)):
                time.sleep(self.draw.uniform(0.5, 4))
                assert self.lab.processes[-1].poll() is None, self.lab.last_output()
                with suppress(
                    subprocess.CalledProcessError, psutil.NoSuchProcess
                ):  # its target has just ended
                    fault()
                    self.counts[fault.__name__] += 1

    def running(self):
        listing = eventually(
            lambda: slurm("squeue", "-hr", "-t", "RUNNING", "-o", "%i %N").split("\n")[:-1]
        )
        return self.draw.choice(listing).split()

    def kill_coordinator(self, *words):
        self.lab.processes[-1].kill()
        self.lab.processes[-1].wait()
        self.lab.start("resume", *words)

    def kill_task(self):
        def workers():
            lines = (
                (p, " ".join(p.info["cmdline"] or ())) for p in psutil.process_iter(["cmdline"])
            )
            return [p for p, line in lines if "worker.task" in line and self.workspace in line]

        self.draw.choice(eventually(workers)).kill()

    def cancel_task(self):
        slurm("scancel", self.running()[0])

    def requeue_task(self):
        task = self.running()[0]
        slurm("scontrol", "update", f"JobId={task}", "Requeue=1")
        slurm("scontrol", "requeue", task)

    def down_machine(self):
        machine = f"NodeName={self.running()[1]}"
        slurm("scontrol", "update", machine, "State=DOWN", "Reason=chaos")
        time.sleep(1)
        # It may have come back by itself.
        subprocess.run(["scontrol", "update", machine, "State=RESUME"], capture_output=True)

    def freeze_slurmctld(self):
        pid = int((self.cluster / "pids/slurmctld").read_text())
        os.kill(pid, signal.SIGSTOP)
        time.sleep(self.draw.uniform(1, 6))  # its clients give up after 3 s
        os.kill(pid, signal.SIGCONT)

    def drop_model(self):
        def hang_up(request):
            if request.purpose != "preflight":  # which would make `resume` refuse, and rightly
                raise ConnectionError

        self.lab.model.intercept = hang_up
        time.sleep(self.draw.uniform(1, 3))
        self.lab.model.intercept = lambda _: None


def watch_reports(lab, first_seen, over):
    while not over.wait(0.05):
        for file in lab.path.glob("checkpoints/*/attempts/*/node_report.json"):
            with suppress(OSError):
                first_seen.setdefault(file.parent.name, (time.time(), json.loads(file.read_text())))


@pytest.mark.timeout(300 + 15 * FAULTS)
def test_a_search_outlives_its_faults(lab, own_cluster, late_files):
    chaos = Chaos(lab, own_cluster("MessageTimeout=3"), late_files)
    lab.model.script = lambda n: [f"echo {n} >value.txt; sleep 2"]
    patient = {"bfts__max_attempts": 99, "slurm__poll": "1s", "slurm__file_delay": 2 * FILE_DELAY}
    lab.start("run", "experiment", "--backend", "slurm", *settings(100_000, 4, **patient))
    eventually(lab.reports)
    first_seen, over = {}, threading.Event()
    threading.Thread(target=watch_reports, args=(lab, first_seen, over), daemon=True).start()
    chaos.strike()
    budget = len(lab.events("node_reserved")) + 10
    chaos.kill_coordinator(*settings(budget))
    code = lab.processes[-1].wait()
    over.set()

    assert code == 0, lab.last_output()
    reports = {report["node_id"]: report for report in lab.reports()}
    assert len(reports) == len(lab.events("node_finished")) == budget
    for name, report in reports.items():
        value = (lab.checkpoint / "nodes" / name / "work/value.txt").read_text()
        assert report["metrics"]["score"] == float(value)
    retries = lab.events("work_retried")
    for folder, (seen_at, report) in first_seen.items():
        name, attempt, _ = folder.split("@")
        given_up = [event["at"] for event in retries if event["id"] == name][int(attempt) - 1 :]
        is_late = given_up and given_up[0] < seen_at
        assert is_late or reports[name]["started_at"] == report["started_at"], f"{name} ran twice"
    assert first_seen
    eventually(lambda: not slurm("squeue", "-h"), 30)
    print(f"{dict(chaos.counts)}: {budget} nodes, {len(retries)} attempts lost")
