"""The figures stage: each chart is drawn, shown to a vision model, and drawn again if need be."""

import asyncio
import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, RootModel

from ari_hpc.errors import BadInput
from ari_hpc.llm import prompts
from ari_hpc.llm.access import open_model
from ari_hpc.llm.faults import UNUSABLE
from ari_hpc.llm.model import Mark, Model
from ari_hpc.paper.charts import Chart, Look, draw
from ari_hpc.settings.schema import Settings

GOOD_ENOUGH = 0.7
MAX_REDRAWINGS = 2

MAX_PICTURE_BYTES = 10 * 1024**2


class FigureReview(BaseModel):
    problem: str = ""
    mark: Mark
    scale: Literal["auto", "linear", "log"] = "auto"
    larger_text: bool = False
    taller: bool = False


class Figure(BaseModel):
    chart: Chart
    look: Look = Look()
    score: float | None = None  # None if no model has seen it
    remark: str = ""


class Figures(RootModel[list[Figure]]):
    """`figures.json`."""


async def review_figure(model: Model, png: bytes, about: str) -> FigureReview:
    system, user = prompts.messages("figure", about=about)
    picture = {"url": f"data:image/png;base64,{base64.b64encode(png).decode()}"}
    parts = [{"type": "text", "text": user["content"]}, {"type": "image_url", "image_url": picture}]
    return await model.structured_output(
        FigureReview, lambda _: [system, {**user, "content": parts}], "figure_review"
    )


async def settle(chart: Chart, vision: Model | None, fonts: Sequence[Path]) -> Figure:
    """The look that was marked highest."""
    tried: list[Figure] = []
    look = Look()
    while vision and len(tried) <= MAX_REDRAWINGS and all(look != each.look for each in tried):
        png = await asyncio.to_thread(draw, chart, look, "png", fonts)
        try:
            review = await review_figure(
                vision, png, f"{chart.y_label} against {chart.x_label or 'node'}"
            )
        except UNUSABLE as error:
            tried.append(Figure(chart=chart, remark=error.cause))
            break
        tried.append(Figure(chart=chart, look=look, score=review.mark / 10, remark=review.problem))
        if review.mark / 10 >= GOOD_ENOUGH:
            break
        look = Look(**review.model_dump(include=set(Look.model_fields)))
    return max(tried, key=lambda each: each.score or 0, default=Figure(chart=chart))


async def review_picture(file: Path, about: str, settings: Settings) -> FigureReview:
    if not settings.llm.vision_model:
        raise BadInput("No model that can see is set.", "Set `llm.vision_model`.")
    is_small = file.is_file() and file.stat().st_size <= MAX_PICTURE_BYTES
    if not (png := file.read_bytes() if is_small else b"").startswith(b"\x89PNG"):
        raise BadInput(f"{file} is no PNG file of up to 10 MB.")
    async with open_model(settings, "vision") as model:
        return await review_figure(model, png, about)
