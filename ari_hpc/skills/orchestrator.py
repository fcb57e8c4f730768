"""The `orchestrator` skill: starts and follows whole runs. No node is ever offered it."""

from pathlib import Path
from typing import Any

from ari_hpc import public
from ari_hpc.public import Backend, Status
from ari_hpc.skills.skill import Skill


def server(workspace: Path) -> Skill:
    skill = Skill("orchestrator")

    @skill.offer
    def run_experiment(
        experiment: str, backend: Backend = "local", settings: dict[str, Any] | None = None
    ) -> Status:
        """Start the experiment in a folder, and return at once.

        `settings` are those that front matter may hold, such as {"bfts.max_total_nodes": 20}.
        """
        path = workspace / experiment
        run = public.start_run(path, settings, backend=backend, workspace=workspace, trusted=False)
        return run.status()

    @skill.offer
    def get_status(run_id: str = "") -> Status:
        """How a run stands, and its best result. Without an id, the newest run."""
        return public.open_run(run_id or None, workspace).status()

    @skill.offer
    def list_runs() -> dict[str, str]:
        """The state of each run in the workspace, oldest first."""
        return {run.id: run.status().state for run in public.list_runs(workspace)}

    @skill.offer
    def get_paper(run_id: str = "") -> str:
        """A run's paper, as Markdown."""
        return public.open_run(run_id or None, workspace).paper()

    return skill
