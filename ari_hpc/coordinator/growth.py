"""Grows the tree: chooses the parents of new nodes, and has the planner give them directions."""

from ari_hpc.agents.planner import MAX_AT_ONCE, PlanningContext, next_batches, plan
from ari_hpc.checkpoint.sources import read_report, source_entries
from ari_hpc.cluster import pacing
from ari_hpc.coordinator import budgets
from ari_hpc.coordinator.run import LiveRun, Spawn
from ari_hpc.coordinator.tickets import TicketPublisher
from ari_hpc.domain.events import NodePlanned, SearchClosed
from ari_hpc.domain.report import Ledger
from ari_hpc.llm.model import Model, together
from ari_hpc.llm.server import Server
from ari_hpc.search import confirming, decisions
from ari_hpc.search.node import ROOT, Node

BASELINE_DIRECTION = "Measure the starting files."
# A pending node is planned anew only after it has waited this many times the planner's latency.
WORTH_WITHDRAWING = 10


class TreeGrower:
    def __init__(
        self, run: LiveRun, server: Server, tickets: TicketPublisher, spawn: Spawn
    ) -> None:
        self.run, self.tree = run, run.tree
        self.server, self.tickets, self.spawn = server, tickets, spawn
        self._being_planned: set[str] = set()  # the parents whose planner call is under way
        self._withdrawn_at = 0  # the count of finished nodes at the last withdrawal

    def withdraw_unwanted(self) -> None:
        for node in self._pending():
            if decisions.is_unwanted(self.tree, node):
                self.tickets.withdraw(node)

    def withdraw_overtaken(self) -> None:
        """Withdraws at most one node for each result, which bounds the cost of planning twice."""
        run, tree = self.run, self.tree
        if self._withdrawn_at == tree.finished_count:
            return
        stale_before = run.clock.now() - WORTH_WITHDRAWING * max(run.planner_latency.seconds, 1)
        stale = (n for n in self._pending() if n.direction and n.planned_at < stale_before)
        if node := next((node for node in stale if decisions.is_overtaken(tree, node)), None):
            self._withdrawn_at = tree.finished_count
            self.tickets.withdraw(node)

    def switch_idea_if_stalled(self) -> None:
        """Applies the rule. Where that has no answer, `Research` asks a model."""
        run = self.run
        if run.may_switch_ideas and (switch := self.tree.idea_state.plain_switch(run.width)):
            run.commit(switch)

    def choose_parents(self) -> None:
        """Reserves new nodes, each with its share of the budgets. If it cannot, the search ends."""
        run, tree = self.run, self.tree
        ahead = pacing.nodes_ahead(run.state, run.settings, run.refill_seconds)
        obstacle = "nothing is left that may be expanded"
        while len(tree.unfinished) < run.width + ahead and not tree.awaits_research:
            event = decisions.next_expansion(tree, slot_is_free=len(tree.unfinished) < run.width)
            grant = budgets.node_grant(run.state, run.record)
            if isinstance(grant, str):  # it says which budget is spent
                obstacle = grant
                break
            if event is None:
                break
            run.commit(event.model_copy(update={"grant": grant}))
        if tree.budget_left and not tree.unfinished and not tree.awaits_research:
            run.commit(SearchClosed(reason=obstacle))

    def confirm_if_due(self) -> None:
        count = pacing.confirmation_size(self.run.state, self.run.record)
        if confirmation := confirming.next_confirmation(self.tree, count):
            self.run.commit(confirmation)

    def ask_planner(self) -> None:
        for node in self._pending():
            if node.direction is not None:
                continue
            if node.parent_id is None:
                self.run.commit(NodePlanned(id=ROOT, label="draft", direction=BASELINE_DIRECTION))
            elif node.parent_id not in self._being_planned:
                self._being_planned.add(node.parent_id)
                self.spawn(self._plan_children(self.tree.nodes[node.parent_id]))

    def _pending(self) -> list[Node]:
        work = self.tree.unfinished.values()
        return [node for node in work if isinstance(node, Node) and not node.task]

    async def _plan_children(self, parent: Node) -> None:
        """Plans one round at a time for a parent, so that each sees what the last proposed."""
        children = [self.tree.nodes[name] for name in parent.children]
        planned = [child for child in children if child.direction is not None]
        unplanned = [child for child in children if child.direction is None]
        batches = next_batches(unplanned, len(planned))
        await together(self._plan(parent, planned, batch, n) for n, batch in enumerate(batches))
        self._being_planned.remove(parent.id)
        if not self.run.state.paused:
            self.ask_planner()

    async def _plan(self, parent: Node, planned: list[Node], batch: list[Node], rank: int) -> None:
        run, ledger, began = self.run, Ledger(), self.run.clock.monotonic()
        context = PlanningContext(
            parent=parent,
            work=run.paths.node(parent.id).work,
            sources=source_entries(run.paths, read_report(run.paths, parent.id)),
            planned=planned,
            unplanned=batch,
            left_to_others=rank * MAX_AT_ONCE,
            hints=self.tree.hints,
            idea=self.tree.idea_state.idea(batch[0].idea),
            uncovered=self.tree.evidence.uncovered,
        )
        allowance = sum(budgets.share(child.grant, budgets.PLANNER_SHARE) for child in batch)
        model = Model(self.server, "planner", ledger, run.record.context_tokens, allowance)
        events = await plan(model, run.record.experiment, context)
        run.planner_latency.add(run.clock.monotonic() - began)
        # Some may have been withdrawn since.
        run.commit(*(event for event in events if event.id in self.tree.nodes), tokens=ledger)
