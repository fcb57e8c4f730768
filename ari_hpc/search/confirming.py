"""Which nodes are measured again at the end, which is the best, and what may be said of it."""

import heapq
from collections import Counter
from typing import Literal

from ari_hpc.domain.events import ConfirmationOpened
from ari_hpc.search.node import ROOT, Node, is_same, outscores
from ari_hpc.search.tree import Tree

Verdict = Literal["improved", "within_noise", "baseline_is_best", "confirmed", "unconfirmed"]

MOST_CHALLENGES = 2


def next_confirmation(tree: Tree, count: int) -> ConfirmationOpened | None:
    """Returns a round once the budget is spent, and more while another node could still win."""
    if tree.budget_left or tree.unfinished or not count or None in tree.confirmations:
        return None
    if not tree.confirmations:
        candidates = tree.leaders(count)
    elif challengers := _challengers(tree):
        # The winner so far is measured beside them, so that all meet the same seeds.
        champion = _champion(tree)
        holder = [champion] if champion and champion.id != ROOT else []
        room = max(count - len(holder), 1)
        candidates = [*holder, *heapq.nlargest(room, challengers, key=Node.rank)]
    else:
        return None
    if not candidates:
        return None
    nodes = {node.id: node for node in (*candidates, *filter(None, [tree.baseline]))}
    ranked = sorted(nodes.values(), key=Node.rank, reverse=True)
    return ConfirmationOpened(
        id=f"confirmation_{tree.confirmations_opened + 1}", node_ids=[node.id for node in ranked]
    )


def best_node(tree: Tree) -> Node | None:
    champion = _champion(tree)
    if champion and champion.id != ROOT:
        return champion
    if champion:  # the baseline is the best only if nothing is left that may beat it
        return max(_challengers(tree), key=Node.rank, default=champion)
    leader, baseline = next(iter(tree.leaders(1)), None), tree.baseline
    is_tie = leader and baseline and is_same(leader.rank()[0], baseline.rank()[0])
    return baseline if is_tie else leader


def verdict(tree: Tree) -> Verdict | None:
    best, confirmation = best_node(tree), tree.confirmation
    if best is None:
        return None
    if best.id == ROOT:
        return "baseline_is_best"
    if confirmation is None or confirmation.winner != best.id:
        return "unconfirmed"
    if confirmation.gain is None:
        return "confirmed"
    return "improved" if confirmation.gain_is_real else "within_noise"


def _champion(tree: Tree) -> Node | None:
    """Returns the last round's winner. A baseline that failed there keeps its first result."""
    confirmation, baseline = tree.confirmation, tree.baseline
    if confirmation is None:
        return None
    winner = tree.nodes[confirmation.winner] if confirmation.winner else None
    again = confirmation.of(ROOT)
    if baseline and again and again.cause:
        is_better = winner and outscores(winner, baseline) and winner.rank() > baseline.rank()
        return winner if is_better else baseline
    return winner


def _challengers(tree: Tree) -> list[Node]:
    """Returns the nodes outside the last round whose result is clearly above the champion's.

    One that lost an earlier round gets a second chance, since its winner may have fallen since.
    """
    rounds = [[each.node_id for each in done.contenders] for done in tree.confirmations if done]
    counts = Counter(name for names in rounds for name in names)
    others = [n for n in tree.scored() if counts[n.id] < MOST_CHALLENGES and n.id not in rounds[-1]]
    champion = _champion(tree)
    return [node for node in others if champion is None or _could_beat(node, champion)]


def _could_beat(node: Node, champion: Node) -> bool:
    """Requires a lead beyond the search's noise, since among equal nodes some lead by luck."""
    own, other = node.rank()[0], champion.rank()[0]
    noise = 2 * max(node.standard_error, champion.standard_error)
    return own - other > noise and not is_same(own, other)
