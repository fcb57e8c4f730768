"""The `hpc` skill: the allocation, MPI ranks and sub-jobs. The model reads the docstrings."""

import shlex

from ari_hpc.public import SubJobs, Workbench
from ari_hpc.skills.skill import Skill


def server(bench: Workbench, hardware: str, sub_jobs: SubJobs | None) -> Skill:
    skill = Skill("hpc")

    @skill.offer
    def describe_allocation() -> str:
        """The machines, ranks, CPUs and GPUs that you have."""
        return hardware

    @skill.offer
    async def run_ranks(command: str, ranks: int = 0, timeout_seconds: float = 0) -> str:
        """Run a command as MPI ranks: all that you have, unless you ask for fewer."""
        launch = f"mpirun -n {ranks or '$ARI_RANKS'} sh -c {shlex.quote(command)}"
        return await bench.bash(launch, timeout_seconds)

    if sub_jobs is None:
        return skill

    @skill.offer
    async def submit_job(command: str, minutes: float) -> str:
        """Queue a command on hardware like yours, with a copy of your source files as /work."""
        return await sub_jobs.submit(command, minutes)

    @skill.offer
    async def watch_job(job: int, wait_seconds: float = 600) -> str:
        """Wait for a job, and get its output. The files that it wrote are in /jobs/JOB/work."""
        return await sub_jobs.watch(job, wait_seconds)

    @skill.offer
    async def cancel_job(job: int) -> str:
        """End a job. All of yours are ended when you finish."""
        return await sub_jobs.cancel(job)

    return skill
