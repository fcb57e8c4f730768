"""Reads anybody's paper, and has an ensemble of reviewers and their chair judge it."""

import re
import statistics
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, create_model

from ari_hpc.errors import AriError, BadInput
from ari_hpc.gate.reading import with_inputs
from ari_hpc.llm import prompts
from ari_hpc.llm.access import open_model
from ari_hpc.llm.faults import UNUSABLE
from ari_hpc.llm.model import Model, Prompt, together
from ari_hpc.paper.writer import Part
from ari_hpc.settings.documents import read_text
from ari_hpc.settings.schema import Settings
from ari_hpc.settings.venue import Venue, read_venue
from ari_hpc.text import cut_middle

MAX_REVISIONS = 4
_EMPHASES = (
    "Look above all at whether the evidence carries the claims.",
    "Look above all at whether the method is sound and could be repeated.",
    "Look above all at what is new, and whether it is clearly told.",
)

MAX_PDF_BYTES = 100 * 1024**2
MAX_PAGES = 500
FEWEST_LETTERS = 200


class Review(BaseModel):
    texts: dict[str, str]
    scores: dict[str, float]


class Wish(BaseModel):
    part: Part
    change: str


class Reviews(BaseModel):
    """`review.json`."""

    venue: str
    reviews: list[Review]
    scores: dict[str, float] = {}  # the means
    summary: str = ""
    revisions: list[Wish] = []
    decision: str | None = None
    notes: list[str] = []


async def review_paper(model: Model, venue: Venue, paper: str) -> Reviews:
    """A reviewer whose answer is unusable is left out, and never counted as a low score."""
    notes: list[str] = []

    def prompt(**values: object) -> Prompt:
        return lambda room: prompts.messages(
            "review", venue=venue, paper=_shortened(paper, room * 3 // 4), room=room // 4, **values
        )

    async def review(emphasis: str) -> Review | None:
        try:
            answer = dict(
                await model.structured_output(
                    _review_form(venue), prompt(emphasis=emphasis), "review"
                )
            )
        except UNUSABLE as error:
            notes.append(f"A review was left out. {error.cause}")
            return None
        return Review(
            texts={each.name: answer[f"text_{n}"] for n, each in enumerate(venue.text_sections)},
            scores={
                each.name: answer[f"mark_{n}"] for n, each in enumerate(venue.score_dimensions)
            },
        )

    emphases = islice(cycle(_EMPHASES), venue.params.num_reviews_ensemble)
    reviews = [*filter(None, await together(map(review, emphases)))]
    found = Reviews(venue=venue.venue, reviews=reviews, notes=sorted({*notes}))
    if not reviews:
        return found
    found.scores = {
        name: statistics.fmean(each.scores[name] for each in reviews) for name in reviews[0].scores
    }
    with suppress(*UNUSABLE):
        chair = dict(
            await model.structured_output(
                _chair_form(venue), prompt(reviews=reviews), "meta_review"
            )
        )
        found.summary, found.decision = chair["summary"], chair["decision"]
        found.revisions = chair["revisions"][:MAX_REVISIONS]
    rule = venue.decision
    if len(rule.options) == 2 and rule.threshold_dimension and rule.threshold_value is not None:
        is_below = found.scores[rule.threshold_dimension] < rule.threshold_value
        found.decision = rule.options[1] if is_below else rule.options[0]
    return found


def _shortened(paper: str, room: int) -> str:
    """Every section gives up the same share, so that none is lost."""
    sections = re.split(r"(?m)^(?=#{1,2} |\\section)", paper)
    return "".join(cut_middle(each, len(each) * room // max(len(paper), 1)) for each in sections)


def _review_form(venue: Venue) -> type[BaseModel]:
    fields: dict[str, Any] = {
        f"text_{n}": (str, Field("", alias=each.name)) for n, each in enumerate(venue.text_sections)
    }
    for number, each in enumerate(venue.score_dimensions):
        bounds = Field(
            alias=f"{each.name}_score",
            ge=each.scale[0],
            le=each.scale[1],
            json_schema_extra={"type": "integer"},
        )
        fields[f"mark_{number}"] = (float, bounds)
    return create_model("Review", **fields)


def _chair_form(venue: Venue) -> type[BaseModel]:
    options: Any = Literal[tuple(venue.decision.options)]
    wishes = Annotated[list[Wish], Field(json_schema_extra={"maxItems": MAX_REVISIONS})]
    return create_model(
        "MetaReview", summary=(str, ""), revisions=(wishes, []), decision=(options, ...)
    )


def read_paper(file: Path) -> str:
    kind = file.suffix.lower()
    if kind == ".pdf" and file.is_file():
        text = _pdf_text(file)
    elif kind in (".tex", ".ltx"):
        text = with_inputs(read_text(file), file.parent)
    else:
        text = read_text(file)
    if sum(map(str.isalpha, text)) < FEWEST_LETTERS:
        fix = "If it is a scan, run OCR on it first, or give the paper's source."
        raise BadInput(
            f"{file} holds hardly any text.", fix if kind == ".pdf" else "Check the file."
        )
    return text


def _pdf_text(file: Path) -> str:
    import pypdfium2

    try:
        with pypdfium2.PdfDocument(file) as document:
            if file.stat().st_size > MAX_PDF_BYTES or len(document) > MAX_PAGES:
                raise BadInput(
                    f"{file} has more than {MAX_PAGES} pages or 100 MB.", "Give only the paper."
                )
            pages = [page.get_textpage().get_text_bounded() for page in document]
    except pypdfium2.PdfiumError as error:
        raise BadInput(
            f"{file} cannot be read: {error}", "Give a whole PDF without a password."
        ) from None
    return "\n\n".join(pages).replace("\r\n", "\n").replace("\x02", "")  # a hyphen that ends a line


async def review_file(file: Path, settings: Settings) -> Reviews:
    text, venue = read_paper(file), read_venue(settings.evaluator.venue)
    async with open_model(settings, "judge") as model:
        found = await review_paper(model, venue, text)
    if not found.reviews:
        raise AriError(" ".join(found.notes), "Set another `llm.judge_model`.")
    return found
