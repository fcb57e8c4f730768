"""A run's ideas, the papers that informed them, and the contract that says what is evidence."""

from pydantic import BaseModel

from ari_hpc.domain.report import Text
from ari_hpc.settings import expressions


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


class Claim(BaseModel):
    claim: Text
    required_evidence: list[Text]
    computed: bool = False  # whether it follows from measurements that a lineage already has


class Correctness(BaseModel):
    expr: Text
    requires: list[Text]


class Tolerance(BaseModel):
    absolute: float
    relative: float

    def allows(self, value: float, reference: float) -> bool:
        return abs(value - reference) <= max(
            self.absolute, (self.relative + 1e-12) * abs(reference)
        )


class Contract(BaseModel):
    key: Text
    formula: Text = ""
    invariants: list[Text] = []
    correctness: Correctness | None = None
    required_measured: list[Text] = []
    claims: list[Claim] = []
    tolerance: Tolerance
    left_out: list[Text] = []  # the model's proposals that were rejected, and why

    @property
    def always_measured(self) -> list[str]:
        """Returns the names that every result should have."""
        formulas = filter(None, [self.formula, *self.invariants])
        names = [
            self.key,
            *self.required_measured,
            *(self.correctness.requires if self.correctness else ()),
            *(name for formula in formulas for name in expressions.names_in(formula)),
        ]
        return [*dict.fromkeys(filter(None, names))]

    @property
    def names(self) -> frozenset[str]:
        evidence = (name for claim in self.claims for name in claim.required_evidence)
        return frozenset([*self.always_measured, *evidence])
