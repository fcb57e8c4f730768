"""The skills for a run's data, figures, paper and grade. No node is offered them."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from ari_hpc import public
from ari_hpc.public import Look, Reviewer, Run, Settings
from ari_hpc.skills.skill import Skill


def transform_skill(run: Callable[[], Run]) -> Skill:
    skill = Skill("transform")

    @skill.offer
    def get_science_data() -> object:
        """Every node's measurements, the best node, the verdict and the claims."""
        return run().science_data()

    @skill.offer
    async def build_ear() -> str:
        """Bundle the best node's code with its inputs. Returns the digest."""
        return await run().build_ear()

    @skill.offer
    def publish_ear(file: str) -> str:
        """Write the verified bundle as a new .tar.gz. Sending it anywhere is left to a person."""
        return public.Bundle(str(run().checkpoint), Path()).to_tarball(Path(file))

    return skill


def plot_skill(run: Callable[[], Run]) -> Skill:
    skill = Skill("plot")

    @skill.offer
    async def plot_measurement(
        name: str, nodes: list[str] | None = None, look: Look | None = None
    ) -> list[str]:
        """Draw a measurement for these nodes or, with none, over the search. Returns files."""
        return [*map(str, await public.plot_measurement(run(), name, nodes or [], look or Look()))]

    return skill


def vlm_skill(settings: Settings) -> Skill:
    skill = Skill("vlm")

    @skill.offer
    async def review_figure(png_file: str, about: str) -> object:
        """Whether a figure is fit to print: its main problem, and a mark from 0 to 10."""
        return await public.review_picture(Path(png_file), about, settings)

    return skill


def paper_skill(run: Callable[[], Run], settings: Settings) -> Skill:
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


def replicate_skill(reviewer: Reviewer) -> Skill:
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


def paper_re_skill(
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
