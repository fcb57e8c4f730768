"""The `replicate` skill: rubrics for reproducing a paper."""

from pathlib import Path

from ari_hpc import public
from ari_hpc.public import Reviewer
from ari_hpc.skills.skill import Skill


def server(reviewer: Reviewer) -> Skill:
    skill = Skill("replicate")

    @skill.offer
    async def generate_rubric(paper: str, rubric_file: str) -> object:
        """Write and freeze a PaperBench rubric for a paper, in a new file. Returns its audit."""
        return await reviewer.generate_rubric(Path(paper), Path(rubric_file))

    @skill.offer
    def audit_rubric(rubric_file: str, paper: str = "") -> object:
        """Flag leaves that are vague, not in the paper, repeated or cannot be verified."""
        return public.check_rubric(Path(rubric_file), Path(paper) if paper else None)

    return skill
