"""The `paper-re` skill: reproduces and grades a run's paper, or anybody's."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from ari_hpc.public import Reviewer, Run
from ari_hpc.skills.skill import Skill


def server(
    run: Callable[[], Run], reviewer: Reviewer, rollout: Callable[[Path, Path], Awaitable[str]]
) -> Skill:
    skill = Skill("paper-re")

    @skill.offer
    async def run_reproduce() -> object:
        """Run the reproduce.sh of the run's artifact, and compare its numbers with the paper's."""
        return await run().reproduce()

    @skill.offer
    async def grade_with_simplejudge() -> object:
        """Grade the run's reproduction by a rubric made from its paper."""
        return await run().grade()

    @skill.offer
    async def rollout_submission(paper: str, folder: str) -> str:
        """Have an agent write a submission into a new folder, from the paper alone."""
        return await rollout(Path(paper), Path(folder))

    @skill.offer
    async def reproduce_submission(folder: str, rubric_file: str = "") -> object:
        """Run a submission's reproduce.sh in a sandbox, on the hardware that a rubric names."""
        return await reviewer.reproduce(Path(folder), Path(rubric_file) if rubric_file else None)

    @skill.offer
    async def judge_submission(folder: str, rubric_file: str, paper: str = "") -> object:
        """Grade a submission by a rubric."""
        found, _ = await reviewer.judge(
            Path(folder), Path(rubric_file), Path(paper) if paper else None
        )
        return found

    return skill
