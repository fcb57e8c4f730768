"""Looks at the private Slurm from outside the product."""

import re
import shutil
import subprocess
from pathlib import Path

from tests.support.lab import eventually

QUICK = {"slurm__poll": "1s", "slurm__file_delay": "1s"}
# Every Debian has this account. Newer Slurms do not know `nobody` by its id.
AS_USER = ["setpriv", "--reuid=daemon", "--regid=daemon", "--clear-groups"]


def slurm(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def queue(lab):
    """The state of each job of this workspace that Slurm still has."""
    rows = (line.split() for line in slurm("squeue", "-hr", "-o", "%i %T %Z").splitlines())
    return {row[0]: row[1] for row in rows if row[2] == str(lab.path)}


def assert_ran_on_slurm(lab, nodes):
    assert lab.ending()["state"] == "finished"
    reports = lab.reports()
    assert [report["status"] for report in reports] == ["success"] * nodes
    assert all(re.fullmatch(r"\d+_\d+", report["slurm_job_id"]) for report in reports)
    eventually(lambda: not queue(lab), 30)


def become_unprivileged(lab, program):
    """The workspace becomes the empty home of a user who has no Apptainer yet."""
    subprocess.run(["chown", "-hR", "daemon:", lab.path], check=True)
    lab.program = [*AS_USER, str(program)]
    path = f"{Path(shutil.which('sbatch')).parent}:/usr/bin:/bin"
    lab.env.update(HOME=str(lab.path), USER="daemon", PATH=path, XDG_CACHE_HOME="")


def most_at_once(spans):
    """Of (start, end) pairs."""
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)
