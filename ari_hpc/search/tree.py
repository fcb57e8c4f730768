"""The search tree: a fold over the journal's search events."""

import heapq
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ari_hpc.domain import events
from ari_hpc.domain.events import Result
from ari_hpc.domain.report import Confirmation
from ari_hpc.search.evidence import Evidence
from ari_hpc.search.frontier import Frontier
from ari_hpc.search.idea_state import IdeaState
from ari_hpc.search.node import ROOT, Node, PendingConfirmation, Standing, Work, outscores
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.schema import BftsSettings

MAX_DEBUG_CHAIN = 3

Kind = Literal["pending", "running", "open", "retired", "sterile", "failed"]


@dataclass
class Tree:
    rules: BftsSettings
    experiment: Experiment
    nodes: dict[str, Node] = field(default_factory=dict)
    unfinished: dict[str, Work] = field(default_factory=dict)
    ids_used: int = 0
    finished: list[str] = field(default_factory=list)
    first_measured: Result | None = None
    confirmations: list[Confirmation | None] = field(default_factory=list)  # since the last node
    confirmations_opened: int = 0
    baselines: dict[str, float] = field(default_factory=dict)  # the root's metric, by machine
    hints: list[str] = field(default_factory=list)
    forced: list[str] = field(default_factory=list)  # nodes that the user wants expanded
    closed: str | None = None  # why no further node is started
    evidence: Evidence = field(default_factory=Evidence)
    frontier: Frontier = field(init=False)
    idea_state: IdeaState = field(init=False)
    _contract_for: int | None = None  # the idea that was being pursued when it was minted

    def __post_init__(self) -> None:
        self.frontier = Frontier(self.rules.frontier_score, by_rank=bool(self.experiment.metric))
        self.idea_state = IdeaState(by_metric=bool(self.experiment.metric))

    def apply(self, event: events.SearchEvent) -> None:  # noqa: C901 (one case an event)
        match event:
            case events.IdeasRanked():
                self.idea_state.begin(event.ideas)
            case events.ContractMinted():
                self.evidence = Evidence.of(event.contract, self.nodes)
                self._contract_for = self.idea_state.current
            case events.LineageDecided():
                self.idea_state.note_decision(event)
            case events.NodeReserved():
                self._reserve(event)
            case events.NodePlanned():
                node = self.nodes[event.id]
                node.label, node.raw_label = event.label, event.raw_label
                node.direction, node.planned_at = event.direction, event.at
            case events.NodeWithdrawn():
                self._withdraw(self.nodes[event.id])
            case events.NodeFinished():
                self._finish(self.nodes[event.id], event.result)
            case events.ConfirmationOpened():
                self.confirmations_opened += 1
                self.unfinished[event.id] = PendingConfirmation(
                    id=event.id, node_ids=event.node_ids
                )
            case events.ConfirmationFinished():
                del self.unfinished[event.id]
                self._confirm(event.confirmation)
            case events.WorkClaimed():
                self.unfinished[event.id].task = event.task
            case events.WorkRetried():
                self._retry(self.unfinished[event.id], event)
            case events.Steered():
                self._steer(event.steering)
            case events.SearchClosed():
                self.closed = event.reason
                self.confirmations = [*filter(None, self.confirmations)]  # retry unfinished ones

    @property
    def finished_count(self) -> int:
        return len(self.finished)

    @property
    def budget_left(self) -> int:
        return 0 if self.closed else max(self.rules.max_total_nodes - len(self.nodes), 0)

    @property
    def has_unfinished_nodes(self) -> bool:
        return any(isinstance(work, Node) for work in self.unfinished.values())

    @property
    def is_searching(self) -> bool:
        return not self.closed and (self.budget_left > 0 or self.has_unfinished_nodes)

    @property
    def knows_names(self) -> bool:
        """Says whether the measurements' names are known, from the root or a first result."""
        return bool(self.first_measured or (self.experiment.self_measured and self.finished))

    @property
    def wants_a_contract(self) -> bool:
        """Asks for a first contract, and for another with each new idea until one has claims."""
        is_outdated = not self.evidence.claims and self._contract_for != self.idea_state.current
        return self.knows_names and (self.evidence.contract is None or is_outdated)

    @property
    def awaits_research(self) -> bool:
        """Says whether new children must still wait for the ideas and the contract."""
        is_ready = self.idea_state.were_requested and (
            self.evidence.contract or not self.knows_names
        )
        return bool(self.nodes and self.budget_left) and not is_ready

    @property
    def confirmation(self) -> Confirmation | None:
        """Returns the latest one that ran to its end, unless nodes have finished since."""
        return next(filter(None, reversed(self.confirmations)), None)

    def parent(self, node: Node) -> Node | None:
        return self.nodes[node.parent_id] if node.parent_id else None

    def ancestors(self, node: Node) -> list[Node]:
        """Returns the nodes from the root down to the parent of `node`."""
        line = []
        while parent := self.parent(node):
            line.append(node := parent)
        return line[::-1]

    def scored(self) -> Iterator[Node]:
        return (node for node in self.nodes.values() if node.merit is not None and not node.refuted)

    def leaders(self, count: int) -> list[Node]:
        return heapq.nlargest(count, self.scored(), key=Node.rank)

    @property
    def baseline(self) -> Node | None:
        root = self.nodes.get(ROOT)
        return root if root and root.status == "success" and root.merit is not None else None

    def should_prune(self, node: Node) -> bool:
        """Says whether it may never be a parent. A spent budget is no reason: it can be raised."""
        too_deep = self.rules.max_depth is not None and node.depth >= self.rules.max_depth
        return (
            too_deep or node.refuted or node.forbidden or bool(node.result and node.result.sterile)
        )

    def is_retired(self, node: Node) -> bool:
        """Says whether it has had its turn. Unlike a pruned node, chaining may still use it."""
        if node.status == "failed":
            return bool(node.children) or node.failures_in_a_row > MAX_DEBUG_CHAIN
        return node.outscored or len(node.children) >= self.rules.max_expansions_per_node

    def kind_of(self, node: Node) -> Kind:
        if node.result and node.result.sterile:
            return "sterile"
        if node.status != "success":
            return node.status
        return "open" if node.id in self.frontier else "retired"

    def _reserve(self, event: events.NodeReserved) -> None:
        parent = self.nodes[event.parent_id] if event.parent_id else None
        node = self.nodes[event.id] = self.unfinished[event.id] = Node(
            id=event.id,
            parent_id=event.parent_id,
            depth=parent.depth + 1 if parent else 0,
            required_label=event.required_label,
            idea=event.idea,
            inherited=event.inherited,
            grant=event.grant,
            results_seen=self.finished_count,
        )
        self.ids_used += 1
        if parent:
            if self.forced[:1] == [parent.id]:
                self.forced.pop(0)
                node.is_forced = True
            parent.children.append(event.id)
            self._update_frontier(parent)
        self.idea_state.note_reserved(event, node)
        if event.inherited:
            self.evidence.chained = event.id

    def _withdraw(self, node: Node) -> None:
        del self.nodes[node.id], self.unfinished[node.id]
        self.evidence.note_gone(node)
        if parent := self.parent(node):
            parent.children.remove(node.id)
            self._update_frontier(parent)

    def _retry(self, work: Work, event: events.WorkRetried) -> None:
        work.attempt, work.task = work.attempt + 1, None
        work.failed_attempts += event.counted
        if isinstance(work, Node) and work.grant.tokens is not None:
            left = max(work.grant.tokens - event.tokens, 0)
            work.grant = events.Grant(tokens=left, bytes=work.grant.bytes)

    def _steer(self, steering: events.Steering) -> None:
        self.hints += filter(None, [steering.hint])
        for name in (*steering.forbid, *steering.allow, *steering.expand):
            if node := self.nodes.get(name):
                node.forbidden = name in steering.forbid
                self._update_frontier(node)
        wanted = (name for name in (*self.forced, *steering.expand) if name in self.nodes)
        self.forced = [name for name in wanted if not self.nodes[name].forbidden]

    def _finish(self, node: Node, result: Result) -> None:
        del self.unfinished[node.id]
        self.confirmations.clear()
        self.finished.append(node.id)
        node.result, node.finish_order = result, self.finished_count
        parent = self.parent(node)
        if parent:
            node.measured_as = node.id if result.changes_measurement else parent.measured_as
        if result.baseline_on_host is not None:
            self.baselines.setdefault(result.machine, result.baseline_on_host)
        if result.failure is None:
            node.scale = self._scale(result.baseline_on_host)
            node.merit = self._merit(result, node.scale)
            merit = -math.inf if node.merit is None else node.merit
            node.standing = Standing(merit, node.label, node.depth)
        else:
            node.failures_in_a_row = 1 + (parent.failures_in_a_row if parent else 0)
            node.standing = parent.standing if parent else node.standing
        if self.first_measured is None and result.failure is None and result.measuring_seconds:
            self.first_measured = result
        self.frontier.note_finished(node)
        self.idea_state.note_finished(node)
        self.evidence.note_finished(node, parent)
        self._update_frontier(node)
        if parent and node.id in self.frontier and outscores(node, parent):
            parent.outscored = True
            self._update_frontier(parent)

    def _scale(self, baseline_on_host: float | None) -> float:
        """Returns a factor that converts to the root's machine, or to a ratio to the baseline."""
        root = self.nodes[ROOT].result
        if not baseline_on_host or not root or not root.samples:
            return 1
        if root.baseline_on_host is not None:  # under `measure.relative`
            return 1 / abs(baseline_on_host)
        ratio = statistics.mean(root.samples) / baseline_on_host
        return ratio if ratio > 0 else 1

    def _merit(self, result: Result, scale: float) -> float | None:
        if not self.experiment.metric:
            return result.scientific_score
        if not result.samples:
            return None
        # The exact mean, so that equal results tie. It is slow, and most nodes have one sample.
        mean = statistics.mean(result.samples) if result.samples[1:] else result.samples[0]
        value = mean * scale
        return self.experiment.merit(value) if math.isfinite(value) else None

    def _confirm(self, confirmation: Confirmation | None) -> None:
        self.confirmations.append(confirmation)
        if confirmation is None:
            return
        scale = self._scale_of(confirmation)
        for contender in confirmation.contenders:
            node = self.nodes[contender.node_id]
            if contender.cause:
                node.confirmation_failure = contender.cause
                self._update_frontier(node)
            elif again := contender.estimates.get(self.experiment.metric or ""):
                node.confirmed_merit = self.experiment.merit(again.mean * scale)
        if any(contender.cause for contender in confirmation.contenders):
            self.evidence = Evidence.of(self.evidence.contract, self.nodes)

    def _scale_of(self, confirmation: Confirmation) -> float:
        """Returns the factor that undoes a slower machine or harder seeds, going by the root."""
        root, metric = self.nodes[ROOT], self.experiment.metric or ""
        again = {
            c.node_id: c.estimates[metric] for c in confirmation.contenders if metric in c.estimates
        }
        if ROOT not in again or len(again) < 2 or root.merit is None:
            return root.scale
        first, now, noise = self.experiment.merit(root.merit), again[ROOT], 2 * root.standard_error
        has_moved = not now.low * root.scale - noise <= first <= now.high * root.scale + noise
        return first / now.mean if has_moved and first * now.mean > 0 else root.scale

    def _update_frontier(self, node: Node) -> None:
        self.frontier.discard(node.id)
        if node.result and not self.should_prune(node) and not self.is_retired(node):
            self.frontier.add(node)
