"""VirSci: several personas propose hypotheses, criticise each other's, and rank them."""

import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.excerpt import excerpt
from ari_hpc.checkpoint.ideas import Idea, Ideas, Paper, Plan, Survey
from ari_hpc.literature.library import Library
from ari_hpc.llm import prompts
from ari_hpc.llm.faults import UNUSABLE
from ari_hpc.llm.forms import Mark, Words, several
from ari_hpc.llm.model import Model, Prompt, together
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.venue import Venue
from ari_hpc.text import one_line

T = TypeVar("T")

PERSONAS = {
    "engineer": "You look for the change that is surest to work, and that can be built today.",
    "theorist": "You look for the mechanism behind a result, and for what it would predict.",
    "sceptic": "You look for the assumption that everybody makes, and for how to test it.",
}
QUERIES = 2
PAPERS_PER_QUERY = 5
SHOWN_CHARACTERS = 12_000


class Query(BaseModel):
    keywords: str = Field(min_length=1)


class Proposal(BaseModel):
    title: str = ""
    hypothesis: str = Field(min_length=1)
    primary_metric: str = ""
    metrics: Words = []
    baselines: Words = []
    ablations: Words = []


class Critique(BaseModel):
    weakness: str = ""
    promise: Mark
    feasibility: Mark


@dataclass
class Panel:
    model: Model
    experiment: Experiment
    venue: Venue
    start: Path | None = None  # the files that the search starts from
    notes: list[str] = field(default_factory=list)

    async def generate_ideas(self, count: int, library: Library | None) -> Ideas:
        """Whatever the model says, there is an answer, if only one without ideas."""
        found = await self.survey(library) if library else Survey()
        members = list(PERSONAS)[:count]
        shares = (len(range(n, count, len(members))) for n in range(len(members)))
        proposed = await together(
            self.propose(member, share, found.papers)
            for member, share in zip(members, shares, strict=True)
        )
        ideas = distinct(idea for ideas in proposed for idea in ideas)
        if len(ideas) > 1:
            await self._rank(ideas, members)
        notes = [*dict.fromkeys([*found.notes, *self.notes])]
        return Ideas(ideas=ideas, papers=found.papers, notes=notes)

    async def survey(self, library: Library) -> Survey:
        """Only keywords leave the site, and not the goal's own text."""
        prompt = self._prompt("queries", count=QUERIES)
        queries = await self._ask("Queries", Query, QUERIES, prompt, "The literature survey")
        return await library.survey([each.keywords for each in queries if each], PAPERS_PER_QUERY)

    async def propose(
        self, member: str, count: int, papers: Sequence[Paper] = (), tried: Sequence[Idea] = ()
    ) -> list[Idea]:
        prompt = self._prompt(
            "propose", persona=PERSONAS[member], count=count, papers=papers, tried=tried
        )
        proposals = await self._ask("Hypotheses", Proposal, count, prompt, f"The {member}")
        return [self._as_idea(each, member) for each in proposals if each]

    async def _rank(self, ideas: list[Idea], members: list[str]) -> None:
        async def review(member: str) -> list[tuple[Idea, Critique | None]]:
            others = [idea for idea in ideas if idea.proposed_by != member]
            prompt = self._prompt("criticise", persona=PERSONAS[member], ideas=others)
            who = f"The {member}'s review"
            critiques = await self._ask("Critiques", Critique, len(others), prompt, who)
            return list(zip(others, critiques, strict=False))

        reviews = [pair for pairs in await together(map(review, members)) for pair in pairs]
        for idea in ideas:
            own = [critique for about, critique in reviews if about is idea and critique]
            idea.critiques = [one_line(each.weakness, 300) for each in own if each.weakness]
            if own:
                idea.score = statistics.fmean(c.promise * c.feasibility for c in own) ** 0.5 / 10
        ideas.sort(key=lambda idea: -(0.5 if idea.score is None else idea.score))

    async def _ask(
        self, name: str, item: type[T], count: int, prompt: Prompt, who: str
    ) -> list[T | None]:
        try:
            return await several(self.model, name, item, count, prompt) if count else []
        except UNUSABLE as error:
            self.notes.append(f"{who} was left out. {error.cause}")
            return []

    def _prompt(self, step: str, **values: object) -> Prompt:
        start, told = self.start or Path(), f"{self.experiment.text} {self.experiment.run}"
        entries = folders.walk_if_there(start) if self.start else []
        return lambda room: prompts.messages(
            "ideas",
            step=step,
            experiment=self.experiment,
            venue=self.venue,
            files=excerpt(start, entries, min(room // 2, SHOWN_CHARACTERS), told, whole=False),
            room=room // 2,
            **values,
        )

    def _as_idea(self, proposal: Proposal, member: str) -> Idea:
        chosen = self.experiment.metric or self.experiment.metric_keyword
        return Idea(
            title=one_line(proposal.title or proposal.hypothesis, 100),
            hypothesis=one_line(proposal.hypothesis, 600),
            primary_metric=chosen or one_line(proposal.primary_metric, 80),
            experiment_plan=Plan(**proposal.model_dump(include=set(Plan.model_fields))),
            proposed_by=member,
        )


def distinct(ideas: Iterable[Idea], known: Iterable[Idea] = ()) -> list[Idea]:
    def gist(idea: Idea) -> str:
        return " ".join(re.findall(r"\w+", idea.hypothesis.casefold()))

    seen, kept = {"", *map(gist, known)}, []
    for idea in ideas:
        if gist(idea) not in seen:
            seen.add(gist(idea))
            kept.append(idea)
    return kept
