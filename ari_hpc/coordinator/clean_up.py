"""Drops the large outputs that nothing needs any more."""

from ari_hpc.coordinator.run import LiveRun
from ari_hpc.search import confirming
from ari_hpc.search.node import ROOT, Node
from ari_hpc.search.tree import Tree


class CleanUp:
    def __init__(self, run: LiveRun) -> None:
        self.run = run
        nodes = run.tree.nodes.values()
        self._left = {
            n.id: set(n.result.large_outputs) for n in nodes if n.result and n.result.large_outputs
        }

    def after(self, node: Node | None = None) -> None:
        """Is called when a node or a confirmation has finished."""
        if node and node.result and node.result.large_outputs:
            self._left[node.id] = set(node.result.large_outputs)
        if not self._left:
            return
        best = self._best()
        read_later = self._read_by_descendants(best)
        for name in self._left.keys() - best:
            folder = self.run.paths.node(name)
            for filename in list(self._left[name]):
                file = folder.path / filename
                if not (name in read_later and file.is_relative_to(folder.measured)):
                    file.unlink(missing_ok=True)
                    self._left[name].remove(filename)
        self._left = {name: files for name, files in self._left.items() if files}

    def _best(self) -> set[str]:
        """Until they are confirmed, any of the candidates may turn out to be the best."""
        tree, settings = self.run.tree, self.run.settings
        count = settings.files.keep_outputs
        if not count:
            return set()
        if not tree.confirmations or confirming.next_confirmation(tree, 1):
            count = max(count, settings.measure.confirm_top)
        best = confirming.best_node(tree)
        return {node.id for node in (*tree.leaders(count), *filter(None, [best]))}

    def _read_by_descendants(self, best: set[str]) -> set[str]:
        """Returns the nodes whose measured files may yet be read through /ancestors."""
        tree = self.run.tree
        found = {ROOT} if tree.budget_left else set()  # it may get a draft at any time
        if tree.experiment.state and tree.budget_left:
            found |= {name for name in self._left if name in tree.frontier}
        if tree.experiment.self_measured:
            # Any descendant's code may read them, whenever it is measured again.
            return found | {name for name in self._left if tree.nodes[name].children}
        # With an evaluator, only loops read them.
        wanted = [*best, *(name for name in tree.unfinished if name in tree.nodes)]
        return found | _ancestors_of(tree, wanted)


def _ancestors_of(tree: Tree, names: list[str]) -> set[str]:
    found: set[str] = set()
    for name in names:
        while (parent := tree.nodes[name].parent_id) and parent not in found:
            found.add(name := parent)
    return found
