"""`idea.json`: a run's hypotheses, best first, and the literature that informed them."""

from pydantic import BaseModel

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.report import Text


class Paper(BaseModel):
    """As a literature service returned it."""

    title: Text
    authors: list[Text] = []
    year: int | None = None
    abstract: Text = ""
    url: Text = ""
    venue: Text = ""
    doi: Text = ""
    arxiv_id: Text = ""


class Survey(BaseModel):
    papers: list[Paper] = []
    notes: list[Text] = []  # what was skipped or left out, and why


class Plan(BaseModel):
    metrics: list[Text] = []
    baselines: list[Text] = []
    ablations: list[Text] = []


class Idea(BaseModel):
    title: Text
    hypothesis: Text
    primary_metric: Text = ""
    experiment_plan: Plan = Plan()
    proposed_by: str = ""
    critiques: list[Text] = []
    score: float | None = None  # from 0 to 1; None if nobody reviewed it


class Ideas(Survey):
    ideas: list[Idea] = []


def read_ideas(paths: PathManager) -> Ideas | None:
    return Ideas.model_validate_json(paths.ideas.read_bytes()) if paths.ideas.exists() else None
