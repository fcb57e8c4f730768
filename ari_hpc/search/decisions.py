"""What the search does next. None of this asks a model."""

from ari_hpc.checkpoint.confirmation import Confirmation
from ari_hpc.checkpoint.events import ConfirmationOpened, NodeReserved
from ari_hpc.checkpoint.report import Label
from ari_hpc.search.node import ROOT, Node, node_id, outscores
from ari_hpc.search.tree import Tree
from ari_hpc.settings.schema import Measure

AUTO_REPEATS = 3
MIN_MEASURE_SECONDS = 300
MEASURE_TIME_FACTOR = 10
MAX_CONFIRMATIONS = 3


def next_expansion(tree: Tree, *, slot_is_free: bool) -> NodeReserved | None:
    """A child for the best frontier node. Only a free slot is worth a fresh draft."""
    if not tree.budget_left:
        return None
    if ROOT not in tree.nodes:
        return NodeReserved(id=ROOT, parent_id=None)
    required: Label | None
    if parent_id := next(iter(tree.forced), None) or tree.frontier.best():
        required = "debug" if tree.nodes[parent_id].status == "failed" else None
    elif slot_is_free and tree.nodes[ROOT].result and not tree.nodes[ROOT].forbidden:
        parent_id, required = ROOT, "draft"
    else:
        return None
    return NodeReserved(id=node_id(tree.ids_used), parent_id=parent_id, required_label=required)


def is_overtaken(tree: Tree, node: Node) -> bool:
    """Whether a result that came in since would clearly make a better parent for this node."""
    parent, rival_id = tree.parent(node), tree.frontier.best()
    if parent is None or rival_id is None or node.task or node.attempt > 1 or node.is_forced:
        return False
    rival = tree.nodes[rival_id]
    is_better = outscores(rival, parent) and rival.standing.merit > parent.standing.merit
    return is_better and rival.finished_as > node.results_seen


def is_unwanted(tree: Tree, node: Node) -> bool:
    """Of a pending node."""
    parent = tree.parent(node)
    return bool(tree.closed or (parent and parent.forbidden))


def next_confirmation(tree: Tree, count: int) -> ConfirmationOpened | None:
    """Once the budget is spent; and again, with the runners-up, if no candidate held."""
    if tree.budget_left or tree.unfinished or len(tree.confirmations) >= MAX_CONFIRMATIONS:
        return None
    if tree.confirmations and not _refuted_all(tree.confirmation):
        return None
    leaders = [node.id for node in tree.leaders(count)]
    if not leaders or (tree.confirmations and leaders[0] == ROOT):
        return None
    baseline = [ROOT] if tree.baseline and ROOT not in leaders else []
    return ConfirmationOpened(
        id=f"confirmation_{tree.confirmations_opened + 1}", node_ids=[*leaders, *baseline]
    )


def _refuted_all(confirmation: Confirmation | None) -> bool:
    contenders = confirmation.contenders if confirmation else []
    candidates = [contender for contender in contenders if contender.node_id != ROOT]
    return bool(candidates) and all(candidate.cause for candidate in candidates)


def best_node(tree: Tree) -> Node | None:
    if tree.confirmation and tree.confirmation.winner:
        return tree.nodes[tree.confirmation.winner]
    return next(iter(tree.leaders(1)), None)


def repeats(tree: Tree, measure: Measure) -> int:
    if measure.repeats != "auto":
        return measure.repeats
    return 1 if tree.first_measured and tree.first_measured.repeats_agree else AUTO_REPEATS


def measure_seconds(tree: Tree, measure: Measure) -> float:
    """The time limit of one measurement."""
    if measure.timeout:
        return measure.timeout
    if tree.first_measured is None:
        return max(tree.rules.timeout_per_node, MIN_MEASURE_SECONDS)
    return max(MEASURE_TIME_FACTOR * tree.first_measured.measuring_seconds, MIN_MEASURE_SECONDS)
