"""`science_data.json`: all that a paper may rest on, read from the nodes' reports."""

import statistics
from collections.abc import Sequence
from functools import cached_property

from pydantic import BaseModel

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.sources import read_report
from ari_hpc.domain.report import CpuInfo, Estimate, Failure, Label, NodeReport, Repeat, Value
from ari_hpc.domain.research import Contract, Idea, Tolerance
from ari_hpc.errors import AriError
from ari_hpc.search import confirming, estimates
from ari_hpc.search.evidence import ClaimStatus
from ari_hpc.search.node import ROOT, Node
from ari_hpc.search.tree import Tree
from ari_hpc.settings.experiment import Experiment


class Reading(BaseModel):
    value: Value  # the mean over the repeats
    repeats: list[Value]

    @property
    def samples(self) -> list[float]:
        return [*map(estimates.as_number, self.repeats)]

    @property
    def mean(self) -> float:
        return estimates.as_number(self.value)

    @cached_property
    def interval(self) -> Estimate | None:
        """Returns the 95% interval, or None if all repeats are equal."""
        return estimates.estimate(self.samples) if len(set(self.samples)) > 1 else None

    @property
    def spreads(self) -> list[float]:
        """Returns what may follow a ±: half the interval, the standard deviation or error."""
        if self.interval is None:
            return [0]
        deviation = statistics.stdev(self.samples)
        return [self.interval.high - self.mean, deviation, deviation / len(self.samples) ** 0.5]


class NodeData(BaseModel):
    id: str
    parent_id: str | None = None
    label: Label = "improve"
    direction: str = ""
    idea: int | None = None
    failure: Failure | None = None  # a failed node has no readings
    cause: str = ""
    searched: dict[str, Reading] = {}
    confirmed: dict[str, Reading] = {}  # measured again at the end, beside the other contenders
    cpu: CpuInfo = CpuInfo()
    partition: str | None = None
    image_digest: str = ""
    machine: str = ""
    measured_as: str = ROOT  # the last node of its lineage that changed the measurement
    measured_in_process: bool = False

    def is_measured_like(self, other: "NodeData") -> bool:
        return self.measured_as == other.measured_as

    def ran_like(self, other: "NodeData") -> bool:
        """Says whether the two nodes' results from the search can be compared."""
        are_known = self.machine and other.machine
        return self.is_measured_like(other) and not (are_known and self.machine != other.machine)

    @property
    def readings(self) -> dict[str, Reading]:
        return self.searched | self.confirmed

    @property
    def environment(self) -> str:
        parts = (
            self.machine or self.cpu.model or self.cpu.arch,
            self.partition,
            self.image_digest[:19],
        )
        return ", ".join(filter(None, parts))


class ScienceData(BaseModel):
    experiment: Experiment
    metric: str  # the one that the paper leads with
    best_id: str
    nodes: dict[str, NodeData]  # in the order in which they finished
    verdict: confirming.Verdict = "unconfirmed"
    gain: Estimate | None = None
    contract: Contract = Contract(key="", tolerance=Tolerance(absolute=0, relative=0.02))
    claims: list[ClaimStatus] = []
    ideas: dict[int, Idea] = {}  # those that were pursued

    @property
    def best(self) -> NodeData:
        return self.nodes[self.best_id]

    @property
    def baseline(self) -> NodeData | None:
        """Returns the root, if the best node can be compared with it."""
        root, best = self.nodes.get(ROOT), self.best
        if not (root and root.searched and root.is_measured_like(best)):
            return None
        return root if root.ran_like(best) or (root.confirmed and best.confirmed) else None

    def lineage(self, node: NodeData) -> list[NodeData]:
        """Returns the nodes from the root down to `node` itself."""
        line = [node]
        while line[-1].parent_id:
            line.append(self.nodes[line[-1].parent_id])
        return line[::-1]

    @cached_property
    def names(self) -> list[str]:
        return [
            *dict.fromkeys(
                name for node in (self.best, *self.nodes.values()) for name in node.searched
            )
        ]


def science_data(paths: PathManager, record: RunRecord, tree: Tree) -> ScienceData:
    best = confirming.best_node(tree)
    if best is None:
        raise AriError(
            f"{paths.run_id} has no measured result, so there is no paper.",
            "`ari-hpc logs` shows why.",
        )
    nodes = {name: _node(read_report(paths, name), tree.nodes[name]) for name in tree.finished}
    for contender in tree.confirmation.contenders if tree.confirmation else ():
        if not contender.cause:
            nodes[contender.node_id].confirmed = _readings(contender.repeats)
    contract, own = tree.evidence.contract, nodes[best.id].searched
    numbers = [name for name, reading in own.items() if isinstance(reading.value, float)]
    shared = [name for name in numbers if name in nodes[ROOT].searched]
    choices = [record.experiment.metric, contract and contract.key, *shared, *numbers, *own]
    data = ScienceData(
        experiment=record.experiment,
        metric=next(name for name in choices if isinstance(name, str) and name in own),
        best_id=best.id,
        nodes=nodes,
        verdict=confirming.verdict(tree) or "unconfirmed",
        gain=tree.confirmation.gain if tree.confirmation else None,
        claims=tree.evidence.statuses(),
        ideas={number: tree.idea_state.ideas[number] for number in tree.idea_state.generations},
    )
    data.contract = contract or data.contract
    return data


def _node(report: NodeReport, node: Node) -> NodeData:
    failure, cause = node.failure or (None, "")
    return NodeData(
        id=report.node_id,
        parent_id=report.parent_id,
        label=report.label,
        direction=report.original_direction,
        idea=report.idea,
        failure=failure,
        cause=cause,
        # A start that only breaks a constraint is measured, but is no result.
        searched={} if failure else _readings(report.repeats),
        cpu=report.cpu_info,
        partition=report.slurm_partition,
        image_digest=report.image_digest,
        machine=report.machine,
        measured_as=node.measured_as,
        measured_in_process=report.measured_in_process,
    )


def _readings(repeats: Sequence[Repeat]) -> dict[str, Reading]:
    means = estimates.means(repeats) if repeats else {}
    return {
        n: Reading(value=v, repeats=[each.values[n] for each in repeats]) for n, v in means.items()
    }
