"""The `paper` skill: writing, typesetting and reviewing."""

from collections.abc import Callable
from pathlib import Path

from ari_hpc import public
from ari_hpc.public import Run, Settings
from ari_hpc.skills.skill import Skill


def server(run: Callable[[], Run], settings: Settings) -> Skill:
    skill = Skill("paper")

    @skill.offer
    async def write_paper() -> str:
        """Draft the run's paper and pass it through the gate. Returns the Markdown."""
        return (await run().write_paper("gate")).draft.read_text("utf-8")

    @skill.offer
    async def refine_paper() -> str:
        """Have the draft reviewed and refined, and typeset it. Returns the PDF's path."""
        return str((await run().write_paper()).pdf)

    @skill.offer
    async def compile_paper() -> object:
        """Check the run's paper.md as it now stands, and typeset it unless the gate blocks."""
        return await run().typeset_paper()

    @skill.offer
    async def review_paper(file: str) -> object:
        """Reviews of any PDF, LaTeX or Markdown paper, by the venue's rubric."""
        return await public.review_file(Path(file), settings)

    return skill
