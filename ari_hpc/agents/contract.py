"""Has a model propose the metric contract, and give its opinion on the contract's claims."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.sources import read_report
from ari_hpc.domain.report import Value
from ari_hpc.domain.research import Claim, Contract, Correctness, Idea, Tolerance
from ari_hpc.llm import prompts
from ari_hpc.llm.faults import UNUSABLE
from ari_hpc.llm.model import Model, together
from ari_hpc.search import confirming
from ari_hpc.search.estimates import as_number
from ari_hpc.search.evidence import ClaimStatus
from ari_hpc.search.node import Node
from ari_hpc.search.tree import Tree
from ari_hpc.settings import expressions
from ari_hpc.text import one_line

ROUNDS = 2
CLAIMS_ASKED_FOR = 4
MAX_NAMES_SHOWN = 100
MAX_NAME_LENGTH = 60


def _listed(value: object) -> object:
    return [] if value is None else [value] if isinstance(value, str) else value


def _its_expression(value: object) -> object:
    return value.get("expr") if isinstance(value, dict) else value


# The server is told how many are wanted, but none that comes is cut off unsaid.
Texts = Annotated[list[str], BeforeValidator(_listed), Field(json_schema_extra={"maxItems": 6})]


class ProposedClaim(BaseModel):
    claim: str = ""
    required_evidence: Texts = Field([], json_schema_extra={"minItems": 1, "maxItems": 8})
    computed: bool = False


class MetricSpec(BaseModel):
    claims: Annotated[list[ProposedClaim], BeforeValidator(_listed)] = Field(
        [], json_schema_extra={"maxItems": CLAIMS_ASKED_FOR}
    )
    required_measured: Texts = []
    formula: str | None = None
    invariants: Texts = []
    correctness: Annotated[str | None, BeforeValidator(_its_expression)] = None


def _first_measurements(paths: PathManager, tree: Tree) -> dict[str, Value]:
    first = (name for name in tree.finished if tree.nodes[name].result is tree.first_measured)
    return read_report(paths, next(first)).measurements if tree.first_measured else {}


def _blank_contract(record: RunRecord, idea: Idea | None, baseline: dict[str, Value]) -> Contract:
    experiment, settings = record.experiment, record.settings.contract
    preferred = [
        experiment.metric_keyword,
        idea and idea.primary_metric,
        *experiment.wanted_metrics,
    ]
    possible = [name for name in preferred if name and (name in baseline or not baseline)]
    return Contract(
        key=experiment.metric or next(iter([*possible, *baseline]), ""),
        tolerance=Tolerance(
            absolute=settings.absolute_tolerance, relative=settings.relative_tolerance
        ),
    )


async def make_metric_spec(
    model: Model, record: RunRecord, paths: PathManager, tree: Tree
) -> Contract:
    """What is flawed is asked for again, and then left out."""
    idea, baseline = tree.idea_state.idea(tree.idea_state.current), _first_measurements(paths, tree)
    blank = _blank_contract(record, idea, baseline)
    contract = blank.model_copy(deep=True)

    def prompt(_: int) -> list[dict[str, str]]:
        return prompts.messages(
            "contract",
            experiment=record.experiment,
            idea=idea,
            key=blank.key,
            names=list(baseline)[:MAX_NAMES_SHOWN],
            flaws=contract.left_out,
        )

    for _ in range(ROUNDS if record.settings.ideas.count else 0):
        try:
            proposed = await model.structured_output(MetricSpec, prompt, "contract")
        except UNUSABLE as error:
            contract.left_out.append(error.cause)
            break
        checker = _ContractFilter(blank, baseline, may_add_names=record.experiment.self_measured)
        contract = _merged(checker.keep_sound(proposed), contract)
        if not contract.left_out:
            break
    return contract


def _merged(new: Contract, earlier: Contract) -> Contract:
    """A second answer must not lose what was sound in the first."""
    claims = {claim.claim: claim for claim in (*earlier.claims, *new.claims)}
    return Contract(
        key=new.key,
        tolerance=new.tolerance,
        formula=new.formula or earlier.formula,
        correctness=new.correctness or earlier.correctness,
        invariants=[*dict.fromkeys(earlier.invariants + new.invariants)],
        required_measured=[*dict.fromkeys(earlier.required_measured + new.required_measured)],
        claims=[*claims.values()],
        left_out=new.left_out,
    )


@dataclass
class _ContractFilter:
    blank: Contract
    baseline: dict[str, Value]
    may_add_names: bool  # a node's own run.sh can; an evaluator's names are fixed
    left_out: list[str] = field(default_factory=list)

    def keep_sound(self, spec: MetricSpec) -> Contract:
        formula = self._kept(spec.formula, self._check_formula)
        correctness = self._kept(spec.correctness, self._check_condition)
        invariants = [self._kept(each, self._check_condition) for each in spec.invariants]
        required = [self._kept(name, self._check_name) for name in spec.required_measured]
        claims = [
            Claim(
                claim=one_line(each.claim, 300),
                required_evidence=each.required_evidence,
                computed=each.computed and self.may_add_names,
            )
            for each in spec.claims
            if self._kept(each.claim, partial(self._check_claim, each))
        ]
        return Contract(
            key=self.blank.key,
            tolerance=self.blank.tolerance,
            formula=formula,
            invariants=[*filter(None, invariants)],
            correctness=Correctness(expr=correctness, requires=expressions.names_in(correctness))
            if correctness
            else None,
            required_measured=[*filter(None, required)],
            claims=claims,
            left_out=[*dict.fromkeys(self.left_out)],
        )

    def _kept(self, text: str | None, check: Callable[[str], str]) -> str:
        try:
            return check(text.strip()) if text and text.strip() else ""
        except ValueError as flaw:
            self.left_out.append(f"{one_line(text or '', 120)}: {flaw}")
            return ""

    def _check_name(self, name: str) -> str:
        if name in self.baseline:
            return name
        if not self.may_add_names:
            raise ValueError(f"the evaluator gives no `{name}`")
        if len(name) > MAX_NAME_LENGTH or name.startswith("_") or len(name.split()) > 1:
            raise ValueError(f"`{one_line(name, 40)}` is not a name like `max_error`")
        return name

    def _check_claim(self, claim: ProposedClaim, text: str) -> str:
        if not [*map(self._check_name, claim.required_evidence)]:
            raise ValueError("it names no evidence")
        return text

    def _check_expression(self, text: str) -> str:
        expression = expressions.checked(text)
        if not [*map(self._check_name, expressions.names_in(expression))]:
            raise ValueError("it names no measurement")
        return expression

    def _can_try(self, expression: str) -> bool:
        return self.baseline.keys() >= {*expressions.names_in(expression)}

    def _check_condition(self, text: str) -> str:
        expression = self._check_expression(text)
        if not expressions.is_condition(expression):
            raise ValueError("it compares nothing")
        if self._can_try(expression) and not expressions.holds(expression, self.baseline):
            raise ValueError("even the baseline breaks it")
        return expression

    def _check_formula(self, text: str) -> str:
        key, tolerance = self.blank.key, self.blank.tolerance
        expression = self._check_expression(text.removeprefix(f"{key} = "))
        if expressions.is_condition(expression) or key in expressions.names_in(expression):
            raise ValueError(f"a formula gives `{key}` from other measurements")
        if key in self.baseline and self._can_try(expression):
            computed = as_number(expressions.compute(expression, self.baseline))
            if not tolerance.allows(computed, as_number(self.baseline[key])):
                raise ValueError(f"it does not give the baseline's `{key}`")
        return expression


class Opinion(BaseModel):
    reason: str = ""
    verdict: Literal["supported", "contradicted", "unclear"]


class ReviewedClaim(ClaimStatus, Opinion):
    pass


async def review_claims(model: Model, paths: PathManager, tree: Tree) -> list[ReviewedClaim]:
    """Asks whether the measurements bear the claims out. The opinion decides nothing."""

    def measured(node: Node | None, names: list[str]) -> dict[str, object]:
        lineage = (*tree.ancestors(node), node) if node else ()
        reports = (read_report(paths, each.id) for each in lineage if each.status == "success")
        return {k: v for report in reports for k, v in report.measurements.items() if k in names}

    async def review(status: ClaimStatus) -> ReviewedClaim:
        if status.node_id is None:
            return ReviewedClaim(**dict(status), verdict="unclear", reason="It has no evidence.")
        names, best = status.required_evidence, confirming.best_node(tree)
        node = best if best and best.held.issuperset(names) else tree.nodes[status.node_id]
        messages = prompts.messages(
            "claim",
            experiment=tree.experiment,
            claim=status.claim,
            evidence=measured(node, names),
            baseline=measured(tree.baseline, names),
        )
        opinion = await model.structured_output(Opinion, lambda _: messages, "claim_review")
        return ReviewedClaim(**dict(status) | {"node_id": node.id}, **dict(opinion))

    return await together(map(review, tree.evidence.statuses()))
