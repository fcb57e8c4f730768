"""The tree's nodes, and the state that they share with all other work for a task."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Literal, get_args

from ari_hpc.domain.events import Grant, Result
from ari_hpc.domain.report import Failure, Label

LABELS: tuple[Label, ...] = get_args(Label)
ROOT = "node_0000"
ROUNDING = 1e-9  # of a value; summing in another order can cost that much


def node_id(number: int) -> str:
    return f"node_{number:04d}"


def label_for(word: str) -> Label:
    return next((label for label in LABELS if label == word.strip().lower()), "other")


@dataclass(kw_only=True)
class Work:
    id: str
    attempt: int = 1
    failed_attempts: int = 0  # attempts that the cluster failed
    task: str | None = None  # the one that has claimed this attempt


@dataclass(kw_only=True)
class PendingConfirmation(Work):
    node_ids: list[str]


@dataclass(frozen=True)
class Standing:
    """What the frontier chooses parents by. A failed node has that of its parent."""

    merit: float  # more is better; -inf if unscored
    label: Label
    depth: int


@dataclass(kw_only=True)
class Node(Work):
    parent_id: str | None
    depth: int
    required_label: Label | None = None
    is_forced: bool = False  # the user chose its parent
    is_owed: bool = False  # it is one of the nodes that a new idea was promised
    idea: int | None = None
    inherited: dict[str, list[str]] = field(default_factory=dict)  # by lineage chaining
    decisions_seen: int = 0
    held: frozenset[str] = frozenset()  # the contract's names that its lineage has measured
    grant: Grant = field(default_factory=Grant)
    label: Label = "draft"
    raw_label: str = ""
    direction: str | None = None  # None until the planner has answered
    planned_at: float = 0
    results_seen: int = 0  # how many nodes had finished when its parent was chosen
    children: list[str] = field(default_factory=list)
    result: Result | None = None
    finish_order: int = 0  # 1 for the first node to finish
    merit: float | None = None  # its metric, or else the judge's score; more is better
    standing: Standing = Standing(-math.inf, "draft", 0)
    failures_in_a_row: int = 0  # counts itself and its nearest ancestors
    outscored: bool = False
    forbidden: bool = False  # by the user
    scale: float = 1  # from its metric to its merit, which allows for its machine
    confirmed_merit: float | None = None  # when it was last measured again, on the search's scale
    confirmation_failure: str | None = None  # why it could not be measured again
    measured_as: str = ROOT  # the last node of its lineage that changed the measurement

    @property
    def refuted(self) -> bool:
        """Says whether it failed a confirmation. The root is exempt: it stays the baseline."""
        return self.confirmation_failure is not None and self.parent_id is not None

    @property
    def failure(self) -> tuple[Failure, str] | None:
        if self.refuted:
            return (
                "measurement",
                f"It did not hold when it was measured again.\n{self.confirmation_failure}",
            )
        if self.result and self.result.failure:
            return self.result.failure, self.result.cause or ""
        return None

    def rank(self) -> tuple[float, int]:
        """Orders nodes for the result: by merit, as confirmed if it was, then the earliest."""
        merit = self.merit if self.confirmed_merit is None else self.confirmed_merit
        return -math.inf if merit is None else merit, -self.finish_order

    @property
    def status(self) -> Literal["pending", "running", "success", "failed"]:
        if self.result is None:
            return "running" if self.task else "pending"
        return "failed" if self.result.failure or self.refuted else "success"

    @property
    def was_requested(self) -> bool:
        """Says whether it was started for a reason other than its parent's score."""
        return self.is_forced or self.is_owed or bool(self.inherited)

    @property
    def standard_error(self) -> float:
        """Returns the standard error of its merit."""
        if self.result is None or len(self.result.samples) < 2:
            return 0
        error = statistics.stdev(self.result.samples) / math.sqrt(len(self.result.samples))
        return error * self.scale


def outscores(node: Node, other: Node) -> bool:
    """Says whether `node` leads by more than twice the standard error of the difference."""
    if node.merit is None or other.merit is None:
        return node.merit is not None
    noise = 2 * math.hypot(node.standard_error, other.standard_error)
    return node.merit > other.merit + noise and not is_same(node.merit, other.merit + noise)


def is_same(first: float, second: float) -> bool:
    """Compares up to rounding error, which can also leave a few last bits in place of a zero."""
    # What is left when numbers near 1 cancel is tiny, and a multiple of a small power of two.
    are_last_bits = all(abs(x) < 1e-14 and x * 2**62 % 1 == 0 for x in (first, second))
    return are_last_bits or math.isclose(first, second, rel_tol=ROUNDING)
