"""Asks the research models from outside a coordinator, for the `idea` and `evaluator` skills."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from ari_hpc.checkpoint.contract import Contract, mint, read_contract
from ari_hpc.checkpoint.ideas import Ideas
from ari_hpc.checkpoint.record import read_record
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.coordinator.state import RunState
from ari_hpc.errors import AriError, BadInput
from ari_hpc.literature.library import Library
from ari_hpc.llm.model import Model
from ari_hpc.operations.runs import Run
from ari_hpc.paper.reading import read_paper
from ari_hpc.paper.review import Reviews, review_paper
from ari_hpc.resources import user_cache
from ari_hpc.science import claim_review, contract
from ari_hpc.science.ideas import Panel
from ari_hpc.settings import permissions
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.policy import policies_in_force
from ari_hpc.settings.schema import Role, Settings
from ari_hpc.settings.venue import read_venue


class Minted(Contract):
    contract_frozen: bool  # by an earlier call


def own_library(settings: Settings) -> Library:
    """Outside any run."""
    for policy in policies_in_force():
        permissions.check_web(policy, settings)
    return Library(settings.web, user_cache() / "web")


@asynccontextmanager
async def asking(settings: Settings, role: Role) -> AsyncIterator[Model]:
    from ari_hpc.coordinator import admission
    from ari_hpc.llm.server import Server
    from ari_hpc.operations import preflight

    preflight.require_model(settings.llm)
    admission.permit_servers(settings, policies_in_force())
    async with Server(settings.llm) as server:
        name = settings.llm.model_for(role) or ""
        context = settings.llm.context_tokens or await server.context_tokens(name)
        yield Model(
            server,
            role,
            Ledger(),
            context or preflight.DEFAULT_CONTEXT_TOKENS,
            settings.budget.tokens or math.inf,
        )


async def generate_ideas(goal: str, settings: Settings) -> Ideas:
    venue = read_venue(settings.evaluator.venue)
    library = own_library(settings) if settings.web.enabled else None
    async with asking(settings, "scientist") as model:
        panel = Panel(model, Experiment(text=goal), venue)
        return await panel.generate_ideas(settings.ideas.count, library)


async def make_metric_spec(run: Run) -> Minted:
    if (earlier := read_contract(run.paths)) and earlier.claims:
        return Minted(**dict(earlier), contract_frozen=True)
    record = read_record(run.paths)
    tree = RunState.replay(run.paths, record).tree
    if not tree.knows_names:
        raise BadInput(f"{run.id} has no baseline yet.", "Ask again when it has been measured.")
    async with asking(record.settings, "scientist") as model:
        proposed = await contract.make_metric_spec(model, record, run.paths, tree)
    minted = mint(run.paths, proposed)
    return Minted(**dict(minted), contract_frozen=minted != proposed)


async def review_claims(run: Run) -> list[claim_review.ReviewedClaim]:
    record = read_record(run.paths)
    async with asking(record.settings, "judge") as model:
        return await claim_review.review_claims(
            model, run.paths, RunState.replay(run.paths, record).tree
        )


async def review_file(file: Path, settings: Settings) -> Reviews:
    text, venue = read_paper(file), read_venue(settings.evaluator.venue)
    async with asking(settings, "judge") as model:
        found = await review_paper(model, venue, text)
    if not found.reviews:
        raise AriError(" ".join(found.notes), "Set another `llm.judge_model`.")
    return found
