"""Draws and reviews single figures, for the `plot` and `vlm` skills."""

import hashlib
from pathlib import Path

from ari_hpc.checkpoint import atomic
from ari_hpc.errors import BadInput, suggest
from ari_hpc.operations.advice import asking
from ari_hpc.operations.runs import Run
from ari_hpc.paper import charts
from ari_hpc.paper.drawing import Look, draw
from ari_hpc.paper.figures import FigureReview, review_figure
from ari_hpc.paper.fonts import fonts_for
from ari_hpc.settings.schema import Settings

MAX_PICTURE_BYTES = 10 * 1024**2


async def plot_measurement(run: Run, name: str, nodes: list[str], look: Look) -> list[Path]:
    """A PDF and a PNG, in the paper's folder of figures."""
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


async def review_picture(file: Path, about: str, settings: Settings) -> FigureReview:
    if not settings.llm.vision_model:
        raise BadInput("No model that can see is set.", "Set `llm.vision_model`.")
    is_small = file.is_file() and file.stat().st_size <= MAX_PICTURE_BYTES
    if not (png := file.read_bytes() if is_small else b"").startswith(b"\x89PNG"):
        raise BadInput(f"{file} is no PNG file of up to 10 MB.")
    async with asking(settings, "vision") as model:
        return await review_figure(model, png, about)
