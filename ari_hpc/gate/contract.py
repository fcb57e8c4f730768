"""Holds a paper, and the results that it cites, to the metric contract."""

import ast
import math
from collections.abc import Iterator

from ari_hpc.checkpoint.science_data import NodeData, ScienceData
from ari_hpc.domain.report import Value
from ari_hpc.gate.findings import Finding
from ari_hpc.gate.sentence import NEGATIONS, UNASSERTED
from ari_hpc.memory.keywords import terms
from ari_hpc.search.estimates import as_number
from ari_hpc.settings import expressions

SHARED_TERMS = 0.7  # of a claim's, for a sentence to count as making it
_FILLERS = {
    *terms("the a an of in on with to is are be will and for as than that by its it at has have")
}


def breaches(data: ScienceData, node: NodeData) -> Iterator[Finding]:
    """Of one node's own measurements."""
    contract = data.contract
    values = {name: reading.value for name, reading in node.searched.items()}
    for invariant in contract.invariants:
        if _holds(invariant, values) is False:
            yield Finding(kind="invariant_violation", message=f"{node.id} breaks `{invariant}`.")
    if contract.correctness and _holds(contract.correctness.expr, values) is False:
        yield Finding(
            kind="correctness_failed", message=f"{node.id} fails `{contract.correctness.expr}`."
        )
    if contract.formula and values.keys() >= {
        contract.key,
        *expressions.names_in(contract.formula),
    }:
        # Repeat by repeat, since the mean of a quotient is not the quotient of the means.
        repeats = [
            {name: r.repeats[at] for name, r in node.searched.items()}
            for at in range(len(node.searched[contract.key].repeats))
        ]
        if not all(_recomputes(data, repeat) for repeat in repeats):
            yield Finding(
                kind="recompute_mismatch",
                message=f"`{contract.formula}` does not give the {contract.key} of {node.id}.",
            )


def gaps(data: ScienceData) -> Iterator[Finding]:
    """What the best result should rest on, and does not."""
    contract = data.contract
    held = {name for node in data.lineage(data.best) for name in node.searched}
    for name in contract.required_measured:
        if name not in held:
            yield Finding(
                kind="ceiling_unmeasured", message=f"`{name}` was not measured for the best result."
            )
    if contract.correctness and not data.best.searched.keys() >= {*contract.correctness.requires}:
        yield Finding(
            kind="correctness_uncovered",
            message=f"`{contract.correctness.expr}` was never checked for the best result.",
        )
    for node in ast.walk(expressions.parsed(contract.formula or "0")):
        if (
            isinstance(node, ast.BinOp)
            and isinstance(node.op, ast.Div)
            and isinstance(node.right, ast.Constant)
            and not _converts_units(node.right.value)
        ):
            yield Finding(
                kind="placeholder_denominator",
                message=f"`{contract.formula}` divides by a constant that nothing measured.",
            )


class UncoveredClaims:
    def __init__(self, data: ScienceData) -> None:
        lacking = (claim for claim in data.claims if claim.node_id is None)
        self._claims = [(claim, {*terms(claim.claim)} - _FILLERS) for claim in lacking]

    def made_by(self, sentence: str, words: set[str]) -> Iterator[str]:
        if self._claims and not words & (UNASSERTED | NEGATIONS):
            said = {*terms(sentence)}
            for claim, own in self._claims:
                if own and len(own & said) >= SHARED_TERMS * len(own):
                    yield f"No node has its evidence: {', '.join(claim.missing)}."


def _holds(expression: str, values: dict[str, Value]) -> bool | None:
    """None if its names were not measured."""
    try:
        return (
            expressions.holds(expression, values)
            if values.keys() >= {*expressions.names_in(expression)}
            else None
        )
    except ValueError:
        return False


def _recomputes(data: ScienceData, values: dict[str, Value]) -> bool:
    try:
        computed = as_number(expressions.compute(data.contract.formula, values))
    except ValueError:
        return False
    return data.contract.tolerance.allows(computed, as_number(values[data.contract.key]))


def _converts_units(constant: object) -> bool:
    if not isinstance(constant, int | float) or constant <= 0:
        return False
    powers = math.log10(constant), math.log(constant, 1024), math.log(constant, 60)
    return constant in (2, 8) or any(
        math.isclose(each, round(each), abs_tol=1e-9) for each in powers
    )
