"""The `hpc` skill: the allocation, MPI ranks and sub-jobs. The model reads the docstrings."""

import shlex

from mcp.server.mcpserver import MCPServer

from ari_hpc.public import SubJobs, Workbench, told


def server(bench: Workbench, hardware: str, sub_jobs: SubJobs | None) -> MCPServer:
    skill = MCPServer("hpc", log_level="WARNING")
    tool = skill.tool(structured_output=False)

    @tool
    def describe_allocation() -> str:
        """The machines, ranks, CPUs and GPUs that you have."""
        return hardware

    @tool
    async def run_ranks(command: str, ranks: int = 0, timeout_seconds: float = 0) -> str:
        """Run a command as MPI ranks: all that you have, unless you ask for fewer."""
        launch = f"mpirun -n {ranks or '$ARI_RANKS'} sh -c {shlex.quote(command)}"
        return await told(bench.bash(launch, timeout_seconds))

    if sub_jobs is None:
        return skill

    @tool
    async def submit_job(command: str, minutes: float) -> str:
        """Queue a command on hardware like yours, with a copy of your source files as /work."""
        return await told(sub_jobs.submit(command, minutes))

    @tool
    async def watch_job(job: int, wait_seconds: float = 600) -> str:
        """Wait for a job, and get its output. The files that it wrote are in /jobs/JOB/work."""
        return await told(sub_jobs.watch(job, wait_seconds))

    @tool
    async def cancel_job(job: int) -> str:
        """End a job. All of yours are ended when you finish."""
        return await told(sub_jobs.cancel(job))

    return skill
