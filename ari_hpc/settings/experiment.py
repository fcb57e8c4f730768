"""What an experiment asks for, and how its results are measured."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator

from ari_hpc.settings import expressions
from ari_hpc.settings.fields import OneOrMore, Patterns, Section, Word

_GOAL_SPELLINGS = {
    "max": "maximize",
    "maximise": "maximize",
    "min": "minimize",
    "minimise": "minimize",
}
Goal = Word[
    Annotated[
        Literal["maximize", "minimize"],
        BeforeValidator(lambda word: _GOAL_SPELLINGS.get(str(word), word)),
    ]
]

FRONT_MATTER_KEYS = (
    *("run", "evaluate", "metric", "goal", "constraints"),
    *("outputs", "state", "protected", "editable"),
)


class Experiment(Section):
    text: str
    run: str | None = None
    evaluate: str | None = None
    metric: str | None = None
    goal: Goal | None = None
    constraints: OneOrMore[Annotated[str, AfterValidator(expressions.checked)]] = []
    outputs: Patterns | None = None
    state: Patterns = []
    protected: Patterns = []
    editable: Patterns | None = None
    # What the prose says in the original ARI's manner; the models are told, nothing is enforced.
    wanted_metrics: list[str] = []
    metric_keyword: str | None = None
    min_expected_metric: float | None = None

    @property
    def self_measured(self) -> bool:
        return self.evaluate is None

    def merit(self, value: float) -> float:
        """A value of the metric, turned so that more is better."""
        return -value if self.goal == "minimize" else value
