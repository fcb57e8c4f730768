"""Which of the contract's claims have evidence, and lineage chaining towards the others."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ari_hpc.domain.research import Claim, Contract
from ari_hpc.search.node import Node

FEWEST_NAMES_HELD = 2
MAX_FRUITLESS_CHAINS = 3  # in a row, or a claim out of reach would take the whole budget


class ClaimStatus(Claim):
    node_id: str | None  # the first whose lineage holds all of its evidence
    missing: list[str]  # what the lineage that comes closest lacks


@dataclass
class Evidence:
    contract: Contract | None = None
    names: frozenset[str] = frozenset()
    covered_by: dict[int, str] = field(default_factory=dict)  # the first node, for each claim
    holders: list[Node] = field(default_factory=list)
    chained: str | None = None  # the one chained node that is under way
    _holdings: dict[frozenset[str], None] = field(default_factory=dict)
    _most_held: int = 0
    _fruitless: int = 0

    @classmethod
    def of(cls, contract: Contract | None, nodes: dict[str, Node]) -> "Evidence":
        evidence = cls(contract, contract.names if contract else frozenset())
        for node in sorted(nodes.values(), key=lambda node: node.finish_order):
            if node.result:
                evidence.note_finished(node, nodes.get(node.parent_id or ""))
            elif node.inherited:
                evidence.chained = node.id
        return evidence

    def note_finished(self, node: Node, parent: Node | None) -> None:
        """A node holds the contract's names that it or an ancestor has soundly measured."""
        self.note_gone(node)
        self._fruitless += bool(node.inherited)
        node.held = (parent.held if parent else frozenset()) | self._measured_by(node)
        if node.status != "success":
            return
        self._holdings[node.held] = None
        if len(node.held) >= FEWEST_NAMES_HELD:
            self.holders.append(node)
        if len(node.held) > self._most_held:
            self._most_held, self._fruitless = len(node.held), 0
        for number, claim in enumerate(self.claims):
            if node.held.issuperset(claim.required_evidence):
                self.covered_by.setdefault(number, node.id)

    def note_gone(self, node: Node) -> None:
        if self.chained == node.id:
            self.chained = None

    @property
    def claims(self) -> list[Claim]:
        return self.contract.claims if self.contract else []

    @property
    def uncovered(self) -> list[Claim]:
        return [claim for number, claim in enumerate(self.claims) if number not in self.covered_by]

    def statuses(self) -> list[ClaimStatus]:
        def missing(claim: Claim) -> list[str]:
            gaps = (
                [n for n in claim.required_evidence if n not in held] for held in self._holdings
            )
            return min(gaps, key=len, default=claim.required_evidence)

        return [
            ClaimStatus(**dict(claim), node_id=self.covered_by.get(number), missing=missing(claim))
            for number, claim in enumerate(self.claims)
        ]

    @property
    def wants_a_chain(self) -> bool:
        is_free = self.chained is None and self._fruitless < MAX_FRUITLESS_CHAINS
        return is_free and any(claim.computed for claim in self.uncovered)

    def inheritance(self, lineage: Sequence[Node]) -> dict[str, list[str]]:
        """Groups names by the nearest node that measured them. `lineage` starts at the root."""
        nearest = {name: node.id for node in lineage for name in self._measured_by(node)}
        inherited: dict[str, list[str]] = {}
        # What ranks a node must be its own work, or a lucky repeat would be handed down.
        nearest.pop(self.contract.key if self.contract else "", None)
        for name, holder in sorted(nearest.items()):
            inherited.setdefault(holder, []).append(name)
        return inherited

    def _measured_by(self, node: Node) -> frozenset[str]:
        is_sound = node.result and node.status == "success"
        return self.names.intersection(node.result.names if node.result and is_sound else ())


def holder_of_most(holders: Iterable[Node]) -> Node | None:
    return max(holders, key=lambda n: (len(n.held), n.standing.merit, n.finish_order), default=None)
