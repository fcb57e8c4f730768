"""The `evaluator` skill: a run's metric contract, and its claims."""

from collections.abc import Callable
from pathlib import Path

from ari_hpc import public
from ari_hpc.public import Contract, Run
from ari_hpc.skills.skill import Skill


def server(run: Callable[[], Run]) -> Skill:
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
