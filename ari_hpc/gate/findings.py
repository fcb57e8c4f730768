"""`gate.json`."""

from typing import Literal

from pydantic import BaseModel

Kind = Literal[
    "numeric_mismatch",
    "operand_unresolved",
    "missing_evidence",
    "uncovered_number",
    "missing_figure",
    "cross_environment",
    "invariant_violation",
    "correctness_failed",
    "correctness_uncovered",
    "recompute_mismatch",
    "claim_evidence_missing",
    "ceiling_unmeasured",
    "placeholder_denominator",
]
Severity = Literal["error", "warning"]


class Flaw(Exception):
    def __init__(self, kind: Kind, message: str) -> None:
        super().__init__(message)
        self.kind: Kind = kind


class Finding(BaseModel):
    kind: Kind
    severity: Severity = "error"
    message: str
    section: str = ""
    sentence: str = ""  # empty if it is about the run, and not about the text


class Derivation(BaseModel):
    """Where a number of the text comes from."""

    text: str
    formula: str
    metric: str
    nodes: list[str]
    value: float
    sentence: str = ""


class GateReport(BaseModel):
    passed: bool  # there is no error
    mode: str
    paper_sha256: str
    findings: list[Finding]
    numbers: list[Derivation]

    @property
    def blocks(self) -> bool:
        return self.mode == "strict" and not self.passed
