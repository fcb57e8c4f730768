"""Runs Slurm's commands, unaffected by the variables of the user or of an enclosing job."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from ari_scheduler.contract import NoAnswer, QueueFull, Refused, SchedulerError

TIMEOUT_SECONDS = 120

_SLURM_VARIABLE = re.compile(r"(SLURM|SBATCH|SRUN|SALLOC|SQUEUE|SCANCEL|SCONTROL|SACCT|SINFO)_")
# These say which cluster is meant and who pays; an option on the command line wins over them.
_KEPT = {
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_CLUSTERS",
    "SLURM_JWT",
    "SBATCH_ACCOUNT",
    "SBATCH_QOS",
    "SBATCH_RESERVATION",
}
_QUEUE_FULL = re.compile(
    r"MaxSubmitJob|GrpSubmitJobs|job queue full|temporarily unable|down, drained|nodes are busy",
    re.IGNORECASE,
)
_NO_ANSWER = re.compile(
    r"timed out|unable to contact|connection (refused|reset|failure)|zero bytes|standby mode"
    r"|temporarily unavailable|transport endpoint|unexpected message",
    re.IGNORECASE,
)


def python_command(module: str) -> list[str]:
    # -P: the current folder may be a stranger's experiment, with a yaml.py of its own.
    return [sys.executable, "-P", "-m", module]


def command_line(program: str, *arguments: str) -> list[str]:
    """Adds a time limit, and unsets the variables that would change the command's meaning."""
    if not shutil.which(program):
        raise Refused(f"`{program}` is not on PATH, so this machine cannot reach Slurm")
    configuration = os.environ.get("SLURM_CONF")
    if configuration and not Path(configuration).is_file():
        # Slurm's clients would hang for a minute before they said so.
        raise Refused(f"SLURM_CONF names {configuration}, which does not exist")
    dropped = [name for name in os.environ if _SLURM_VARIABLE.match(name) and name not in _KEPT]
    unset = [word for name in dropped for word in ("-u", name)]
    return ["timeout", str(TIMEOUT_SECONDS), "env", *unset, program, *arguments]


def run(program: str, *arguments: str, with_stderr: bool = False) -> str:
    done = subprocess.run(
        command_line(program, *arguments),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if with_stderr else subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,  # Ctrl-C is for the caller to handle
    )
    if done.returncode:
        raise failure(done.returncode, (done.stderr or done.stdout).strip())
    return done.stdout


def knows_a_cluster() -> bool:
    """Says whether a cluster is configured, even if down. A workstation may have none."""
    try:
        return bool(run("scontrol", "ping"))
    except SchedulerError as error:
        return "Slurmctld(" in str(error)


def failure(exit_code: int, message: str) -> SchedulerError:
    if _QUEUE_FULL.search(message):
        return QueueFull(message)
    if _NO_ANSWER.search(message) or not 0 < exit_code < 124:
        return NoAnswer(message or "Slurm did not answer")
    return Refused(message)
