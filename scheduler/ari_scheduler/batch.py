"""Writes and submits a batch script, through submitit."""

import math
import shlex
import subprocess
from pathlib import Path

from submitit import SlurmExecutor
from submitit.core.utils import FailedJobError

from ari_scheduler import commands
from ari_scheduler.contract import Job, NoAnswer, Request, Resources
from ari_scheduler.output import parse_submission


def sbatch_options(resources: Resources) -> dict[str, str | int | bool]:
    kind = f"gpu:{resources.gpu_type}" if resources.gpu_type else "gpu"
    options = {
        "partition": resources.partition,
        "account": resources.account,
        "qos": resources.qos,
        "nodes": resources.machines,
        "ntasks": resources.ranks,
        "cpus-per-task": resources.cpus,
        "gres": resources.gpus and f"{kind}:{resources.gpus}",
        "mem": resources.mem_bytes and f"{math.ceil(resources.mem_bytes / 1024**2)}M",
        "exclusive": resources.exclusive,
        "constraint": resources.constraint,
        "time": resources.seconds and math.ceil(resources.seconds / 60),
    }
    for option in resources.options:
        name, _, value = option.removeprefix("--").partition("=")
        is_added = name == "gres" and options[name]
        options[name] = f"{options[name]},{value}" if is_added else value or True
    return {name: value for name, value in options.items() if value}


def as_words(options: dict[str, str | int | bool]) -> list[str]:
    return [f"--{key}" if value is True else f"--{key}={value}" for key, value in options.items()]


class BatchJob(SlurmExecutor):
    """A submitit executor for a command in place of a pickled function.

    A pickle is put in place only after sbatch has answered, so a task whose answer was lost could
    never start; and submitit would send an array of one as a plain job.
    """

    def __init__(self, request: Request, logs: Path) -> None:
        super().__init__(logs)
        self.request = request
        self.cluster: str | None = None
        log = f"{logs}/{request.name}".replace("%", "%%") + (".%a.log" if request.count else ".log")
        self.options = sbatch_options(request.resources)
        # The caller retries what is lost, so Slurm must not do so too.
        fixed = {"output": log, "export": "ALL", "no-requeue": True}
        self.options |= {"hold": True} if request.held else {}
        self.options |= {"dependency": f"afterany:{request.after}"} if request.after else {}
        array = {"array": f"0-{request.count - 1}"} if request.count else {}
        self.update_parameters(
            job_name=request.name,
            time=None,
            wckey=None,
            use_srun=False,
            stderr_to_stdout=True,
            setup=list(request.setup),
            # submitit always asks for a warning signal; SIGCONT is one that harms no program.
            additional_parameters={**self.options, **fixed, **array, "signal": "CONT@1"},
        )

    @property
    def command(self) -> str:
        return "exec " + shlex.join(
            [*commands.python_command(self.request.module), *self.request.arguments]
        )

    def script(self) -> str:
        return self._make_submission_file_text(self.command, uid="")

    def send(self) -> Job:
        try:
            job = self._submit_command(self.command)
        except FailedJobError as error:
            cause = error.__cause__
            if isinstance(cause, subprocess.CalledProcessError):
                raise commands.failure(cause.returncode, cause.output) from None
            raise NoAnswer(str(error)) from None
        return Job(self.request.name, job.job_id, self.cluster)

    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        # Repeated on the command line, because SBATCH_ACCOUNT and its like beat a script's lines.
        words = ["--parsable", *as_words(self.options), str(submission_file_path)]
        # submitit would print stderr itself; the caller decides what the user sees.
        return [
            "sh",
            "-c",
            'exec "$@" 2>&1 </dev/null',
            "sh",
            *commands.command_line("sbatch", *words),
        ]

    def _get_job_id_from_submission_command(self, string: bytes | str) -> str:  # type: ignore[override]
        answer = parse_submission(str(string))
        if answer is None:
            raise NoAnswer(f"sbatch named no job: {string!s}")
        job_id, self.cluster = answer
        return job_id
