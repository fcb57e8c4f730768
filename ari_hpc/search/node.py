"""The tree's nodes, and the state that they share with all other work for a task."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Literal, get_args

from ari_hpc.checkpoint.events import Grant, Result
from ari_hpc.checkpoint.report import Failure, Label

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
    setbacks: int = 0  # attempts that the cluster failed
    task: str | None = None  # the one that has claimed this attempt


@dataclass(kw_only=True)
class Recheck(Work):
    """A confirmation that is under way."""

    node_ids: list[str]


@dataclass(frozen=True)
class Standing:
    """What a node is ranked by."""

    merit: float  # more is better; -inf if unscored
    label: Label
    depth: int


@dataclass(kw_only=True)
class Node(Work):
    parent_id: str | None
    depth: int
    required_label: Label | None = None
    is_forced: bool = False  # the user chose its parent
    is_owed: bool = False  # to a sub-experiment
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
    finished_as: int = 0  # 1 for the first node to finish
    merit: float | None = None
    standing: Standing = Standing(-math.inf, "draft", 0)
    failures_in_a_row: int = 0  # itself and its nearest ancestors
    outscored: bool = False
    forbidden: bool = False  # by the user
    scale: float = 1  # from its metric to its merit, which allows for its machine
    merit_again: float | None = None  # when it was last measured again, on the search's scale
    failed_again: str | None = None  # why a confirmation could not measure it; this is for good
    measured_as: str = ROOT  # the last node of its lineage that changed the measurement

    @property
    def refuted(self) -> bool:
        """The baseline stays what others are compared with, even if it fails on some seeds."""
        return self.failed_again is not None and self.parent_id is not None

    @property
    def failure(self) -> tuple[Failure, str] | None:
        """Its kind and its cause."""
        if self.refuted:
            return (
                "measurement",
                f"It did not hold when it was measured again.\n{self.failed_again}",
            )
        if self.result and self.result.failure:
            return self.result.failure, self.result.cause or ""
        return None

    def rank(self) -> tuple[float, int]:
        """More is better. Fresh seeds count before the search's; of equals the first leads."""
        merit = self.merit if self.merit_again is None else self.merit_again
        return -math.inf if merit is None else merit, -self.finished_as

    @property
    def status(self) -> Literal["pending", "running", "success", "failed"]:
        if self.result is None:
            return "running" if self.task else "pending"
        return "failed" if self.result.failure or self.refuted else "success"

    @property
    def was_called_for(self) -> bool:
        """By something other than its parent's score."""
        return self.is_forced or self.is_owed or bool(self.inherited)

    @property
    def standard_error(self) -> float:
        """Of its merit."""
        if self.result is None or len(self.result.samples) < 2:
            return 0
        error = statistics.stdev(self.result.samples) / math.sqrt(len(self.result.samples))
        return error * self.scale


def outscores(node: Node, other: Node) -> bool:
    """By more than the noise: twice the standard error of the difference."""
    if node.merit is None or other.merit is None:
        return node.merit is not None
    noise = 2 * math.hypot(node.standard_error, other.standard_error)
    return node.merit > other.merit + noise and not is_same(node.merit, other.merit + noise)


def is_same(first: float, second: float) -> bool:
    """But for rounding, which can also leave a few last bits in place of a zero."""
    are_last_bits = all(abs(x) < 1e-14 and x * 2**62 % 1 == 0 for x in (first, second))
    return are_last_bits or math.isclose(first, second, rel_tol=ROUNDING)
