"""The `vlm` skill: a vision model's review of a figure."""

from pathlib import Path

from ari_hpc import public
from ari_hpc.public import Settings
from ari_hpc.skills.skill import Skill


def server(settings: Settings) -> Skill:
    skill = Skill("vlm")

    @skill.offer
    async def review_figure(png_file: str, about: str) -> object:
        """Whether a figure is fit to print: its main problem, and a mark from 0 to 10."""
        return await public.review_picture(Path(png_file), about, settings)

    return skill
