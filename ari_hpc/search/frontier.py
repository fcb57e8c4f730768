"""The finished nodes that may be expanded, and which of them is best."""

import math
from bisect import bisect_left, bisect_right, insort
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from ari_hpc.domain.report import Label
from ari_hpc.search.node import Node
from ari_hpc.settings.schema import FrontierScore

DIVERSITY_BONUS = 0.05
DIVERSITY_WINDOW = 20
DEPTH_PENALTY = 0.05
EXPLORATION = 0.5
FAILURE_PENALTY = 0.01


class _Kind(NamedTuple):
    """Nodes that agree in these fields get the same bonus, so only their best can be chosen."""

    label: Label
    depth: int
    expansions: int
    failures: int
    idea: int | None


class _Place(NamedTuple):
    merit: float
    earliness: int
    node_id: str


@dataclass
class Frontier:
    strategy: FrontierScore
    by_rank: bool  # merits are a metric's values, not scores from 0 to 1
    _merits: list[float] = field(default_factory=list)
    _recent: deque[Label] = field(default_factory=lambda: deque(maxlen=DIVERSITY_WINDOW))
    _finished: int = 0
    _ranked: dict[_Kind, list[_Place]] = field(default_factory=dict)
    _members: dict[str, tuple[_Kind, _Place]] = field(default_factory=dict)

    def __contains__(self, node_id: str) -> bool:
        return node_id in self._members

    def note_finished(self, node: Node) -> None:
        self._finished += 1
        self._recent.append(node.label)
        if node.merit is not None:
            insort(self._merits, node.merit)

    def add(self, node: Node) -> None:
        depth = node.standing.depth if self.strategy == "depth_penalized" else 0
        expansions = len(node.children) if self.strategy == "ucb_like" else 0
        kind = _Kind(node.standing.label, depth, expansions, node.failures_in_a_row, node.idea)
        place = _Place(node.standing.merit, -node.finish_order, node.id)
        insort(self._ranked.setdefault(kind, []), place)
        self._members[node.id] = kind, place

    def discard(self, node_id: str) -> None:
        if node_id in self._members:
            kind, place = self._members.pop(node_id)
            ranked = self._ranked[kind]
            del ranked[bisect_left(ranked, place)]
            if not ranked:
                del self._ranked[kind]

    def best(self, idea: int | None = None) -> str | None:
        """Returns the best node of all, or the best of those that pursue `idea`."""
        leaders = [places[-1] for kind, places in self._ranked.items() if idea in (None, kind.idea)]
        if not leaders:
            return None
        return max(leaders, key=lambda place: (self.score(place.node_id), place)).node_id

    def score(self, node_id: str) -> float:
        kind, place = self._members[node_id]
        score = self._base(place.merit) - FAILURE_PENALTY * kind.failures
        if self.strategy != "scientific_only":
            score += self.diversity_bonus(kind.label)
        if self.strategy == "depth_penalized":
            score -= DEPTH_PENALTY * kind.depth
        if self.strategy == "ucb_like":
            score += EXPLORATION * math.sqrt(math.log(self._finished) / (kind.expansions + 1))
        return score

    def diversity_bonus(self, label: Label) -> float:
        counts = Counter(self._recent)
        return DIVERSITY_BONUS if counts and 2 * counts[label] <= max(counts.values()) else 0

    def _base(self, merit: float) -> float:
        if merit == -math.inf:
            return 0
        return bisect_right(self._merits, merit) / len(self._merits) if self.by_rank else merit
