"""The facts of a search that a paper tells, picked once for the writer, the tables and the gate."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.reader import read_run
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.science_data import NodeData, ScienceData, science_data
from ari_hpc.checkpoint.sources import diff_since, read_report, source_entries
from ari_hpc.domain.research import Idea
from ari_hpc.gate import contract
from ari_hpc.gate.gate import Gate
from ari_hpc.llm.prompts import Excerpt, excerpt
from ari_hpc.memory.verification import require_unchanged
from ari_hpc.search import confirming
from ari_hpc.search.node import ROOT
from ari_hpc.search.tree import Tree
from ari_hpc.settings.layers import Layer

MAX_COLUMNS = 3
MAX_ROWS = 12
MAX_FAILURES_SHOWN = 4
CODE_CHARACTERS = 300_000


@dataclass
class Study:
    paths: PathManager
    record: RunRecord
    data: ScienceData

    @classmethod
    def of(cls, paths: PathManager, record: RunRecord, tree: Tree) -> "Study":
        if best := confirming.best_node(tree):
            require_unchanged(paths, [*tree.ancestors(best), best])
        return cls(paths, record, science_data(paths, record, tree))

    @cached_property
    def gate(self) -> Gate:
        settings, best = self.record.settings, self.data.best
        code = (self.code(name, CODE_CHARACTERS).texts.values() for name in (best.id, ROOT))
        counts = [
            *(
                len(r.repeats)
                for node in (best, self.data.nodes[ROOT])
                for r in (*node.searched.values(), *node.confirmed.values())
            ),
            *(settings.bfts.max_total_nodes, settings.bfts.max_parallel_nodes, best.cpu.threads),
            *(
                settings.slurm.nodes,
                settings.slurm.rank_count,
                settings.slurm.cpus,
                settings.slurm.gpus,
            ),
        ]
        given = [
            *(text for texts in code for text in texts),
            best.cpu.model,
            *self.models,
            *map(str, counts),
        ]
        return Gate(
            self.data, settings.claim_gate_policy, " ; ".join([*given, *settings.sandbox.modules])
        )

    def code(self, node_id: str, room: int) -> Excerpt:
        report = read_report(self.paths, node_id)
        changes, entries = report.files_changed, source_entries(self.paths, report)
        changed = " ".join([*(f.path for f in changes.added), *(f.path for f in changes.modified)])
        return excerpt(self.paths.node(node_id).work, entries, room, changed, whole=False)

    @cached_property
    def diff(self) -> str:
        report = read_report(self.paths, self.data.best_id)
        return diff_since(self.paths, ROOT, self.paths.node(report.node_id).work, report)

    @property
    def models(self) -> list[str]:
        llm = self.record.settings.llm
        return [*dict.fromkeys(llm.model_for(role) or "" for role in ("writer", "agent"))]

    @property
    def language(self) -> str:
        chosen, goal = self.record.settings.paper.language, self.record.experiment.text
        kana = sum("\u3041" <= sign <= "\u30ff" for sign in goal)
        return chosen if chosen != "auto" else "japanese" if kana > len(goal) / 20 else "english"

    @property
    def idea(self) -> Idea | None:
        return self.data.ideas.get(self.data.best.idea or 0)

    @cached_property
    def columns(self) -> list[str]:
        """The measurements that tables show. A name that would break one up is not among them."""
        own, start = self.data.best.searched, self.data.nodes[ROOT].searched
        numbers = [name for name, reading in own.items() if isinstance(reading.value, float)]
        ranked = sorted(
            numbers, key=lambda name: (name not in self.data.contract.names, name not in start)
        )
        names = dict.fromkeys([self.data.metric, *ranked])
        return [name for name in names if name.isprintable() and not {*"`|"} & {*name}][
            :MAX_COLUMNS
        ]

    @cached_property
    def compared(self) -> list[NodeData]:
        """Those that were measured again side by side, or else the baseline and the best."""
        data = self.data
        nodes = [node for node in data.nodes.values() if node.confirmed and node is not data.best]
        others = (
            n for n in nodes or filter(None, [data.baseline]) if n.is_measured_like(data.best)
        )
        return self._showable([*others, data.best])

    @cached_property
    def steps(self) -> list[NodeData]:
        """Of a long lineage, the first and the last."""
        line = self.data.lineage(self.data.best)
        return line if len(line) <= MAX_ROWS else [*line[:2], *line[2 - MAX_ROWS :]]

    @cached_property
    def measured_steps(self) -> list[NodeData]:
        return self._showable([node for node in self.steps if node.ran_like(self.data.best)])

    @cached_property
    def ablations(self) -> list[tuple[NodeData, NodeData]]:
        """Each with its parent, those of the best lineage first."""
        nodes, line = self.data.nodes, {node.id for node in self.data.lineage(self.data.best)}
        pairs = [
            (n, nodes[n.parent_id]) for n in nodes.values() if n.label == "ablation" and n.parent_id
        ]
        pairs = [pair for pair in pairs if len(self._showable([*pair])) == 2]
        pairs = [(node, parent) for node, parent in pairs if node.ran_like(parent)]
        return sorted(pairs, key=lambda pair: pair[1].id not in line)[: MAX_ROWS // 2]

    @cached_property
    def failures(self) -> Counter[str]:
        return Counter(node.failure for node in self.data.nodes.values() if node.failure)

    @cached_property
    def failed_examples(self) -> list[NodeData]:
        """With different causes."""
        failed = {
            node.cause.rpartition("\n")[2]: node
            for node in self.data.nodes.values()
            if node.failure
        }
        return list(failed.values())[:MAX_FAILURES_SHOWN]

    def _showable(self, nodes: list[NodeData]) -> list[NodeData]:
        """A number that breaks the contract is known to be wrong."""
        data, unique = self.data, {node.id: node for node in nodes}.values()
        return [
            n
            for n in unique
            if data.metric in n.searched and (n is data.best or not any(contract.breaches(data, n)))
        ]


def study_of(paths: PathManager, layers: Sequence[Layer] = ()) -> Study:
    run = read_run(paths)
    run.record.settings = run.record.settings_with(layers).settings
    return Study.of(paths, run.record, run.tree)
