"""Which ideas are pursued, and when the search has stalled and should take up another."""

from collections import deque
from dataclasses import dataclass, field
from itertools import cycle, islice

from ari_hpc.domain.events import LineageDecided, NodeReserved
from ari_hpc.domain.research import Idea
from ari_hpc.search.node import Node, outscores

SHORTEST_WINDOW = 5
FLAT_SPAN = 0.02
MAX_SWITCHES = 5
MAX_GENERATION = 3
MAX_IDEAS = 24
FANOUT = 3


def window(width: int) -> int:
    return max(SHORTEST_WINDOW, 2 * width)


@dataclass
class IdeaState:
    by_metric: bool
    were_requested: bool = False  # ideas have been asked for, whatever came of it
    ideas: list[Idea] = field(default_factory=list)
    generations: dict[int, int] = field(default_factory=dict)  # of each idea that is pursued
    current: int | None = None  # the idea for the root's next child
    owed: deque[int] = field(default_factory=deque)  # the ideas of the next nodes
    decisions: list[LineageDecided] = field(default_factory=list)
    leader: Node | None = None  # the last node to move the best beyond noise
    _since_gain: int = 0
    _scores: list[float] = field(default_factory=list)

    def begin(self, ideas: list[Idea]) -> None:
        self.were_requested, self.ideas = True, list(ideas)
        if ideas:
            self.generations, self.current = {0: 0}, 0

    def idea(self, number: int | None) -> Idea | None:
        return None if number is None else self.ideas[number]

    def note_reserved(self, event: NodeReserved, node: Node) -> None:
        node.decisions_seen = len(self.decisions)
        if self.owed and self.owed[0] == event.idea and not (event.inherited or node.is_forced):
            self.owed.popleft()
            node.is_owed = True

    def note_finished(self, node: Node) -> None:
        """A node that was chosen before the last decision says nothing about that decision."""
        assert node.result
        if outscores(node, self.leader) if self.leader else node.merit is not None:
            self.leader, self._since_gain = node, 0
        elif node.parent_id and node.decisions_seen == len(self.decisions):
            self._since_gain += 1
        score = node.result.scientific_score
        if node.parent_id and node.decisions_seen == len(self.decisions) and score is not None:
            self._scores.append(score)

    def note_decision(self, event: LineageDecided) -> None:
        self.decisions.append(event)
        self.ideas += event.new_ideas
        self.generations |= dict.fromkeys(event.opened, self._next_generation)
        self.owed = deque(islice(cycle(event.opened), event.slots))
        self.current = next(iter(event.opened), self.current)
        self._since_gain, self._scores = 0, []

    def stall_reason(self, width: int) -> str | None:
        """Returns a sentence that says why the search has stalled, or None if it has not."""
        length = window(width)
        if self.by_metric:
            is_stalled = self._since_gain >= length
            return f"The best has not moved beyond noise in {length} nodes." if is_stalled else None
        scores = self._scores[-length:]
        is_stalled = len(scores) == length and max(scores) - min(scores) < FLAT_SPAN
        return f"The last {length} scores span less than {FLAT_SPAN}." if is_stalled else None

    @property
    def unused(self) -> list[int]:
        """Returns the ideas that have not been pursued, best first."""
        return [number for number in range(len(self.ideas)) if number not in self.generations]

    def plain_switch(self, width: int) -> LineageDecided | None:
        """Switches a stalled search to the next unused idea, if that needs no model."""
        reason = self.stall_reason(width)
        if not reason or not self.unused or self._next_generation > MAX_GENERATION:
            return None
        if sum(decision.by == "rule" for decision in self.decisions) >= MAX_SWITCHES:
            return None
        return LineageDecided(
            action="switch_to_idea",
            by="rule",
            reason=reason,
            opened=self.unused[:1],
            slots=window(width),
        )

    @property
    def _next_generation(self) -> int:
        """A new idea's generation is one more than that of the idea with the best result."""
        leading = self.leader.idea if self.leader else None
        return 1 + (0 if leading is None else self.generations[leading])
