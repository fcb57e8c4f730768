"""The skills for ideas, for the contract and for whole runs. No node is offered them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ari_hpc import public
from ari_hpc.public import Backend, Contract, Ideas, Library, Run, Settings, Status, Survey
from ari_hpc.skills.skill import Skill


def idea_skill(settings: Settings, library: Library) -> Skill:
    skill = Skill("idea")

    @skill.offer
    async def survey(keywords: str, limit: int = 5) -> Survey:
        """Related papers from arXiv and Semantic Scholar, up to `limit` from each."""
        return await library.survey([keywords], limit)

    @skill.offer
    async def generate_ideas(goal: str) -> Ideas:
        """Hypotheses for a research goal, each with its plan, criticised and ranked."""
        return await public.generate_ideas(goal, settings)

    return skill


def evaluator_skill(run: Callable[[], Run]) -> Skill:
    skill = Skill("evaluator")

    @skill.offer
    async def make_metric_spec() -> Contract:
        """Mint the run's metric contract. Once one has claims, that one is returned, frozen."""
        return await public.make_metric_spec(run())

    @skill.offer
    async def review_claims() -> object:
        """A model's opinion on whether the measurements bear out each claim. It only advises."""
        return await public.review_claims(run())

    @skill.offer
    def claim_evidence_hard_gate(paper: str = "") -> object:
        """Derive a paper's numbers again from the reports: the run's own, or a .tex or .md file."""
        return run().check_paper(Path(paper) if paper else None)

    return skill


def orchestrator_skill(workspace: Path) -> Skill:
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
