"""What the `idea`, `evaluator` and `plot` skills do outside a coordinator."""

import hashlib
from pathlib import Path

from ari_hpc.agents import contract
from ari_hpc.agents.contract import ReviewedClaim
from ari_hpc.agents.ideas import IdeaPanel
from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.reader import read_run
from ari_hpc.checkpoint.research import mint, read_contract
from ari_hpc.domain.research import Contract, Ideas
from ari_hpc.errors import BadInput, suggest
from ari_hpc.literature.library import Library
from ari_hpc.llm.access import open_model
from ari_hpc.paper import charts
from ari_hpc.paper.charts import Look, draw
from ari_hpc.paper.fonts import fonts_for
from ari_hpc.resources import user_cache
from ari_hpc.runs.run import Run
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.policy import check_web, policies_in_force
from ari_hpc.settings.schema import Settings
from ari_hpc.settings.venue import read_venue


class Minted(Contract):
    contract_frozen: bool  # by an earlier call


def open_library(settings: Settings) -> Library:
    for policy in policies_in_force():
        check_web(policy, settings)
    return Library(settings.web, user_cache() / "web")


async def generate_ideas(goal: str, settings: Settings) -> Ideas:
    venue = read_venue(settings.evaluator.venue)
    library = open_library(settings) if settings.web.enabled else None
    async with open_model(settings, "scientist") as model:
        panel = IdeaPanel(model, Experiment(text=goal), venue)
        return await panel.generate_ideas(settings.ideas.count, library)


async def make_metric_spec(run: Run) -> Minted:
    if (earlier := read_contract(run.paths)) and earlier.claims:
        return Minted(**dict(earlier), contract_frozen=True)
    stored = read_run(run.paths)
    record, tree = stored.record, stored.tree
    if not tree.knows_names:
        raise BadInput(f"{run.id} has no baseline yet.", "Ask again when it has been measured.")
    async with open_model(record.settings, "scientist") as model:
        proposed = await contract.make_metric_spec(model, record, run.paths, tree)
    minted = mint(run.paths, proposed)
    return Minted(**dict(minted), contract_frozen=minted != proposed)


async def review_claims(run: Run) -> list[ReviewedClaim]:
    stored = read_run(run.paths)
    async with open_model(stored.record.settings, "judge") as model:
        return await contract.review_claims(model, run.paths, stored.tree)


async def plot_measurement(run: Run, name: str, nodes: list[str], look: Look) -> list[Path]:
    """Writes a PDF and a PNG into the paper's folder of figures."""
    data = run.science_data()
    if name not in data.names:
        raise BadInput(f"No node measured `{name}`.", suggest(name, data.names, ""))
    chosen = [data.nodes[run.report(node).node_id] for node in nodes]
    if lacking := [node.id for node in chosen if name not in node.readings]:
        raise BadInput(f"{lacking[0]} has no valid `{name}`.")
    chart = charts.comparison(data, chosen, name) if chosen else charts.progress(data, name)
    fonts = [*(await fonts_for(name, lambda _: None)).values()]
    folder, stem = (
        run.paths.paper.figures,
        hashlib.sha256(f"{chart} {look}".encode()).hexdigest()[:8],
    )
    folder.mkdir(parents=True, exist_ok=True)
    atomic.write_bytes(pdf := folder / f"plot-{stem}.pdf", draw(chart, look, "pdf", fonts))
    atomic.write_bytes(png := folder / f"plot-{stem}.png", draw(chart, look, "png", fonts))
    return [pdf, png]
