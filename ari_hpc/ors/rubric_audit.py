"""`audit_rubric`: flags the leaves that no judge could grade fairly. No model is asked."""

import re
from typing import Literal

from pydantic import BaseModel

from ari_hpc.memory.keywords import terms
from ari_hpc.ors.rubric import TaskNode

MOST_FLAGGED = 0.2
FEWEST_TERMS = 3

Kind = Literal["vague_qualifier", "no_paper_evidence", "duplicate", "unverifiable"]

_VAGUE = re.compile(
    r"\b(appropriate(ly)?|reasonabl[ey]|adequate(ly)?|sufficient(ly)?|suitabl[ey]|properly|good"
    r"|acceptabl[ey]|satisfactor(il)?y|as needed|etc|high[- ]quality|efficiently)\b|適切|十分|妥当",
    re.IGNORECASE,
)
_UNVERIFIABLE = re.compile(
    r"\b(novel|elegant|interesting|insightful|well[- ]written|readable|intuitive|future work"
    r"|the authors? (believe|intend|understand)s?)\b|新規性|今後の課題",
    re.IGNORECASE,
)


class Flag(BaseModel):
    kind: Kind
    leaf: int  # its place among the leaves
    id: str
    requirements: str


class RubricAudit(BaseModel):
    leaves: int
    flags: list[Flag]
    flagged_share: float
    passed: bool
    parts_lost: int = 0  # of a new rubric, for which the model gave nothing usable

    @property
    def summary(self) -> str:
        lost = (
            f" The model gave nothing for {self.parts_lost} of its parts."
            if self.parts_lost
            else ""
        )
        return f"{self.leaves} leaves, of which {self.flagged_share:.0%} are flagged.{lost}"


def audit_rubric(rubric: TaskNode, paper: str | None = None) -> RubricAudit:
    """Quotes are checked only against a `paper`."""
    text, seen = _letters(paper or ""), set()
    flags: list[Flag] = []
    lineages = list(rubric.lineages())
    for number, (*above, leaf) in enumerate(lineages):
        # The same words may mean another thing under another task, unless they quote the same.
        gist = (
            _letters(leaf.requirements),
            leaf.task_category,
            leaf.paper_quote or tuple(map(id, above)),
        )
        is_quoted = len(quote := _letters(leaf.paper_quote or "")) > FEWEST_TERMS and quote in text
        found: dict[Kind, object] = {
            "vague_qualifier": _VAGUE.search(leaf.requirements),
            "no_paper_evidence": paper is not None and not is_quoted,
            "duplicate": gist in seen,
            "unverifiable": _UNVERIFIABLE.search(leaf.requirements)
            or len(terms(leaf.requirements)) < FEWEST_TERMS,
        }
        seen.add(gist)
        flags += (
            Flag(kind=k, leaf=number, id=leaf.id, requirements=leaf.requirements)
            for k, v in found.items()
            if v
        )
    share = len({flag.leaf for flag in flags}) / len(lineages)
    return RubricAudit(
        leaves=len(lineages), flags=flags, flagged_share=share, passed=share <= MOST_FLAGGED
    )


def _letters(text: str) -> str:
    """A PDF breaks lines and words where a quote does not."""
    return re.sub(r"[\W_]+", "", text.casefold())
