"""The stages from a finished search to its paper.

Every model's answer is kept, so going through them again costs nothing up to where they stopped.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import RootModel

from ari_hpc.agents.ideas import IdeaPanel
from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.research import read_ideas
from ari_hpc.domain.events import StageFinished
from ari_hpc.domain.research import Survey
from ari_hpc.ear.build import build_ear
from ari_hpc.errors import AriError
from ari_hpc.gate.findings import Finding
from ari_hpc.literature.library import Library
from ari_hpc.llm.model import Model
from ari_hpc.paper import references
from ari_hpc.paper.charts import charts, draw
from ari_hpc.paper.figures import Figure, Figures, settle
from ari_hpc.paper.fonts import fonts_for
from ari_hpc.paper.manuscript import Compositor, Revision, gist
from ari_hpc.paper.references import RelatedWork
from ari_hpc.paper.release import Written, release, replace
from ari_hpc.paper.review import Reviews, review_paper
from ari_hpc.paper.study import Study
from ari_hpc.paper.writer import Part, Prose, Writer
from ari_hpc.settings.schema import Role


@dataclass
class PaperStages:
    study: Study
    model: Callable[[Role], Model]
    say: Callable[[str], None]

    def __post_init__(self) -> None:
        self.paths, self.folder = self.study.paths, self.study.paths.paper
        self.record, self.settings = self.study.record, self.study.record.settings

    async def run(self) -> AsyncIterator[StageFinished]:
        self.folder.figures.mkdir(parents=True, exist_ok=True)
        atomic.write_model(self.folder.science_data, self.study.data)
        yield StageFinished(stage="science_data")
        related = await self._related_work()
        yield StageFinished(
            stage="related_work", note=" ".join([f"Papers: {len(related.papers)}.", *related.notes])
        )
        figures = await self._figures()
        yield StageFinished(stage="figures")
        digest = await bundle(self.study, self.paths.ear, self.say)
        yield StageFinished(stage="ear", note=digest)
        inputs = self._inputs(related, digest)
        if Written.read(self.folder).inputs == inputs and self.folder.pdf.exists():
            yield StageFinished(stage="paper", note="Nothing has changed since it was written.")
            return
        compositor = Compositor(self.study, related, [each.chart for each in figures], digest)
        writer = Writer(self.model("writer"), self.study, related)
        async for finished in self._write(writer, compositor):
            if finished.stage == "paper":
                written = Written.read(self.folder)
                written.inputs = "" if writer.notes else inputs  # what it lacks is tried again
                atomic.write_model(self.folder.written, written)
            yield finished

    async def _write(self, writer: Writer, compositor: Compositor) -> AsyncIterator[StageFinished]:
        prose = await writer.draft()
        if writer.notes and Written.read(self.folder).inputs and self.folder.pdf.exists():
            raise AriError(writer.notes[0], "The earlier paper stays. Mend that, and try again.")
        revisions = [compositor.compose(prose)]
        atomic.write_text(self.folder.draft, revisions[0].markdown)
        yield StageFinished(stage="draft", note="".join(writer.notes[:1]))
        yield StageFinished(stage="gate", note=f"Sentences taken out: {len(revisions[0].removed)}.")
        if self.settings.paper.refine:
            if not self.folder.pdf.exists() and not revisions[0].report.blocks:
                await self._release(revisions, compositor.related)
            reviews = await review_paper(
                self.model("judge"), self.record.venue, revisions[0].markdown
            )
            atomic.write_model(self.folder.review, reviews)
            yield StageFinished(
                stage="review", note=" ".join([reviews.decision or "", *reviews.notes]).strip()
            )
            refined = await writer.refine(_wishes(prose, revisions[0].removed, reviews))
            revisions.append(compositor.compose(refined))
            yield StageFinished(
                stage="refine", note=f"Sentences taken out: {len(revisions[1].removed)}."
            )
        final = await self._release(revisions, compositor.related)
        yield StageFinished(stage="paper", passed=final.report.passed)

    async def _release(self, revisions: list[Revision], related: RelatedWork) -> Revision:
        """Typesets the newest revision, or an earlier one if that fails. Returns which it was."""
        *earlier, last = revisions
        if last.report.blocks:
            atomic.write_model(self.folder.gate, last.report)
            errors = (each.message for each in last.report.findings if each.severity == "error")
            fix = f"The draft is {self.folder.draft}. The mode `warn` lets it through."
            raise AriError(f"The gate blocks the paper. {' '.join(errors)}", fix)
        try:
            await release(
                self.folder, last.markdown, last.report, related, self.study.language, self.say
            )
        except AriError as error:
            if not earlier:
                raise
            self.say(f"{error.cause}\nThe draft stays as the paper.")
            return await self._release(earlier, related)
        atomic.write_model(self.folder.removed, RootModel[list[Finding]](last.removed))
        return last

    async def _related_work(self) -> RelatedWork:
        study, file = self.study, self.settings.paper.bibliography or self.paths.bibliography
        own = (
            references.read_bibliography(file)
            if file.exists() or self.settings.paper.bibliography
            else {}
        )
        found: Survey = read_ideas(self.paths) or Survey()
        if self.settings.web.enabled and not found.papers:
            found = await self._survey()
        about = f"{self.record.experiment.text} {study.idea.hypothesis if study.idea else ''}"
        related = RelatedWork(papers=references.choose(own, found.papers, about))
        related.notes = found.notes if self.settings.web.enabled and not found.papers else []
        atomic.write_model(self.folder.related_work, related)
        return related

    async def _survey(self) -> Survey:
        """For a search that had none. One that found nothing is tried again next time."""
        if self.folder.survey.exists():
            return Survey.model_validate_json(self.folder.survey.read_bytes())
        panel = IdeaPanel(self.model("scientist"), self.record.experiment, self.record.venue)
        found = await panel.survey(Library(self.settings.web, self.paths.web_turns))
        if found.papers:
            atomic.write_model(self.folder.survey, found)
        return found.model_copy(update={"notes": [*found.notes, *panel.notes]})

    async def _figures(self) -> list[Figure]:
        vision, fonts = (
            self.model("vision") if self.settings.llm.vision_model else None,
            await _label_fonts(self.study, self.say),
        )
        figures = [
            await settle(chart, vision, fonts)
            for chart in charts(self.study.data, self.study.compared)
        ]
        for each in figures:
            content = await asyncio.to_thread(draw, each.chart, each.look, "pdf", fonts)
            replace(self.folder, self.folder.figures / f"{each.chart.name}.pdf", content, self.say)
        atomic.write_model(self.folder.figure_list, Figures(figures))
        return figures

    def _inputs(self, related: RelatedWork, digest: str) -> str:
        settings = self.settings.model_dump_json(
            include={"paper": True, "claim_gate_policy": True, "budget": {"tokens"}}
        )
        parts = [
            self.study.data.model_dump_json(),
            related.model_dump_json(),
            self.record.venue.model_dump_json(),
        ]
        return hashlib.sha256(
            str([*parts, settings, self.study.models, digest]).encode()
        ).hexdigest()


async def bundle(study: Study, target: Path, say: Callable[[str], None]) -> str:
    """Builds the EAR. Its figures get the styles that the figures stage chose, if that has run."""
    file, fonts = study.paths.paper.figure_list, await _label_fonts(study, say)
    settled = Figures.model_validate_json(file.read_bytes()).root if file.exists() else []
    drawn = {}
    for chart in charts(study.data, study.compared):
        figure = next((each for each in settled if each.chart == chart), Figure(chart=chart))
        drawn[f"{chart.name}.pdf"] = await asyncio.to_thread(draw, chart, figure.look, "pdf", fonts)
    return await asyncio.to_thread(build_ear, study.paths, study.record, study.data, drawn, target)


async def _label_fonts(study: Study, say: Callable[[str], None]) -> list[Path]:
    return [*(await fonts_for(" ".join(study.data.best.searched), say)).values()]


def _wishes(prose: Prose, removed: list[Finding], reviews: Reviews) -> dict[Part, list[str]]:
    wishes: dict[Part, list[str]] = {}
    for finding in removed:
        for part in (
            part for part, texts in prose.items() if gist(finding.sentence) in gist("".join(texts))
        ):
            wishes.setdefault(part, []).append(
                f"{finding.message} Correct or drop: {finding.sentence}"
            )
    for wish in reviews.revisions:
        wishes.setdefault(wish.part, []).append(wish.change)
    return wishes
