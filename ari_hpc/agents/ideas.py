"""The idea stage (VirSci): personas propose hypotheses, criticise each other's, and rank them.

When the search stalls and the rule for that has no idea left, the same model decides what to do.
"""

import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field

from ari_hpc.checkpoint import folders
from ari_hpc.domain.events import Action, LineageDecided
from ari_hpc.domain.research import Idea, Ideas, Paper, Plan, Survey
from ari_hpc.literature.library import Library
from ari_hpc.llm import prompts
from ari_hpc.llm.faults import UNUSABLE
from ari_hpc.llm.model import Mark, Model, Prompt, Words, structured_list, together
from ari_hpc.llm.prompts import excerpt
from ari_hpc.search import idea_state
from ari_hpc.search.tree import Tree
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


class ProposedIdea(BaseModel):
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
class IdeaPanel:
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
        proposals = await self._ask("Hypotheses", ProposedIdea, count, prompt, f"The {member}")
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
        if not count:
            return []
        try:
            return await structured_list(
                self.model, name, item, count, prompt, purpose=name.lower()
            )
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

    def _as_idea(self, proposal: ProposedIdea, member: str) -> Idea:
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


class StallDecision(BaseModel):
    reason: str = ""
    action: Action


async def decide_on_stall(panel: IdeaPanel, tree: Tree, stall: str) -> LineageDecided:
    state = tree.idea_state
    best = {}
    for node in reversed(tree.leaders(len(tree.nodes))):
        best[node.idea if node.parent_id else "baseline"] = node.result

    def prompt(room: int) -> list[dict[str, str]]:
        return prompts.messages(
            "course", experiment=tree.experiment, tree=tree, best=best, stall=stall, room=room
        )

    try:
        chosen = await panel.model.structured_output(StallDecision, prompt, "stall")
    except UNUSABLE as error:
        chosen = StallDecision(action="continue", reason=error.cause)
    wanted = {"switch_to_idea": 1, "fanout": idea_state.FANOUT}.get(chosen.action, 0)
    opened, known = state.unused[:wanted], len(state.ideas)
    lacking = min(wanted - len(opened), idea_state.MAX_IDEAS - known)
    member = list(PERSONAS)[len(state.decisions) % len(PERSONAS)]
    fresh = distinct(await panel.propose(member, lacking, tried=state.ideas), state.ideas)
    opened += range(known, known + len(fresh))
    if wanted and not opened:
        chosen = StallDecision(action="continue", reason="No further idea could be had.")
    return LineageDecided(
        action=chosen.action,
        by="judge",
        reason=f"{stall} {one_line(chosen.reason, 400)}".strip(),
        new_ideas=fresh,
        opened=opened,
        slots=idea_state.window(tree.rules.max_parallel_nodes),
    )
