"""The `idea` skill: a literature survey, and ranked hypotheses."""

from ari_hpc import public
from ari_hpc.public import Ideas, Library, Settings, Survey
from ari_hpc.skills.skill import Skill


def server(settings: Settings, library: Library) -> Skill:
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
