"""What the search does next. None of this asks a model."""

from ari_hpc.domain.events import NodeReserved
from ari_hpc.domain.report import Label
from ari_hpc.search.evidence import holder_of_most
from ari_hpc.search.node import ROOT, Node, node_id, outscores
from ari_hpc.search.tree import Tree
from ari_hpc.settings.schema import MeasureSettings

AUTO_REPEATS = 3
MIN_MEASURE_SECONDS = 300
MEASURE_TIME_FACTOR = 10
NEAREST_ANCESTORS_SHOWN = 32


def next_expansion(tree: Tree, *, slot_is_free: bool) -> NodeReserved | None:
    """Picks the next node's parent. A fresh draft is started only to fill a free slot."""
    if not tree.budget_left:
        return None
    if ROOT not in tree.nodes:
        return NodeReserved(id=ROOT, parent_id=None)
    if tree.forced:
        return _child(tree, tree.nodes[tree.forced[0]])
    if holder := _holder_to_chain(tree):
        inherited = tree.evidence.inheritance([*tree.ancestors(holder), holder])
        return _child(tree, holder).model_copy(update={"inherited": inherited})
    root = tree.nodes[ROOT]
    owed = tree.idea_state.owed[0] if tree.idea_state.owed and not root.forbidden else None
    if parent_id := tree.frontier.best(owed):
        return _child(tree, tree.nodes[parent_id])
    if slot_is_free and root.result and not root.forbidden:
        return _child(tree, root, "draft", owed)
    return None


def _child(
    tree: Tree, parent: Node, label: Label | None = None, idea: int | None = None
) -> NodeReserved:
    if idea is None:
        idea = parent.idea if parent.parent_id else tree.idea_state.current
    return NodeReserved(
        id=node_id(tree.ids_used),
        parent_id=parent.id,
        required_label=label or ("debug" if parent.status == "failed" else None),
        idea=idea,
    )


def _holder_to_chain(tree: Tree) -> Node | None:
    """Picks a parent whose data a computed claim needs. It may have been outscored."""
    if not tree.evidence.wants_a_chain:
        return None
    most = tree.rules.max_expansions_per_node
    holders = tree.evidence.holders
    return holder_of_most(n for n in holders if not tree.should_prune(n) and len(n.children) < most)


def shown_ancestors(tree: Tree, node: Node) -> list[str]:
    """Returns the nearest ancestors, and any whose data the lineage's code was pointed to."""
    lineage = tree.ancestors(node)
    needed = {name for each in (*lineage, node) for name in each.inherited}
    nearest = node.depth - NEAREST_ANCESTORS_SHOWN
    return [each.id for each in lineage if each.depth >= nearest or each.id in needed]


def is_overtaken(tree: Tree, node: Node) -> bool:
    """Says whether a result that came in since would clearly make a better parent for it."""
    parent, rival_id = tree.parent(node), tree.frontier.best()
    if parent is None or rival_id is None or node.task or node.attempt > 1 or node.was_requested:
        return False
    rival = tree.nodes[rival_id]
    is_better = outscores(rival, parent) and rival.standing.merit > parent.standing.merit
    return is_better and rival.finish_order > node.results_seen


def is_unwanted(tree: Tree, node: Node) -> bool:
    """Says whether to drop a pending node: the search is closed, or its parent is forbidden."""
    parent = tree.parent(node)
    return bool(tree.closed or (parent and parent.forbidden))


def repeats(tree: Tree, measure: MeasureSettings) -> int:
    if measure.repeats != "auto":
        return measure.repeats
    return 1 if tree.first_measured and tree.first_measured.repeats_agree else AUTO_REPEATS


def measure_seconds(tree: Tree, measure: MeasureSettings) -> float:
    if measure.timeout:
        return measure.timeout
    if tree.first_measured is None:
        return max(tree.rules.timeout_per_node, MIN_MEASURE_SECONDS)
    return max(MEASURE_TIME_FACTOR * tree.first_measured.measuring_seconds, MIN_MEASURE_SECONDS)
