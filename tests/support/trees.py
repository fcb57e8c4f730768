"""Small trees, grown by the search's own decisions."""

from ari_hpc.domain import events
from ari_hpc.search import decisions
from ari_hpc.search.tree import Tree
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.schema import BftsSettings

EXPERIMENT = Experiment(text="x", metric="m", goal="maximize")


def add(tree):
    reserved = decisions.next_expansion(tree, slot_is_free=True)
    tree.apply(reserved)
    tree.apply(events.NodePlanned(id=reserved.id, label="improve", direction="go"))
    return tree.nodes[reserved.id]


def finish(tree, node, *samples, **fields):
    result = events.Result(**{"samples": samples, "measuring_seconds": 1, **fields})
    tree.apply(events.NodeFinished(id=node.id, result=result))


def grown(values, budget=None):
    tree = Tree(BftsSettings(max_total_nodes=budget or len(values)), EXPERIMENT)
    for value in values:
        finish(tree, add(tree), value)
    return tree
