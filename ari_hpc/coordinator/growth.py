"""Grows the tree: chooses parents, has their children planned, and offers them to the tasks."""

import time

from ari_hpc.checkpoint.events import NodePlanned, SearchClosed
from ari_hpc.checkpoint.sources import read_report, source_entries
from ari_hpc.checkpoint.tickets import Notice
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.coordinator import budgets, pacing
from ari_hpc.coordinator.offers import Offers
from ari_hpc.coordinator.run import Run, Spawn
from ari_hpc.llm.model import Model, together
from ari_hpc.llm.server import Server
from ari_hpc.science.planner import MAX_AT_ONCE, Family, next_batches, plan
from ari_hpc.search import confirming, decisions
from ari_hpc.search.node import ROOT, Node

BASELINE_DIRECTION = "Measure the starting files."
# A pending node is planned anew only if it has waited this many times as long as that takes.
WORTH_WITHDRAWING = 10


class Growth:
    def __init__(self, run: Run, server: Server, offers: Offers, spawn: Spawn) -> None:
        self.run, self.server, self.offers, self.spawn = run, server, offers, spawn
        self._asking: set[str] = set()  # parents whose planner call is under way
        self._notice: Notice | None = None
        self._reviewed_at = 0  # the count of finished nodes at the last withdrawal

    async def keep_growing(self) -> None:
        while True:
            self._post_notice()
            for node in self._pending():
                if decisions.is_unwanted(self.run.tree, node):
                    self.offers.withdraw(node)
            if not self.run.state.paused:
                self._withdraw_overtaken()
                self._reserve()
                self._ask_planner()
                self.offers.publish()
                if not self.run.tree.unfinished and not self.run.tree.awaits_research:
                    raise self.run.conclusion()
            await self.run.pause()

    def _pending(self) -> list[Node]:
        work = self.run.tree.unfinished.values()
        return [node for node in work if isinstance(node, Node) and not node.task]

    def _withdraw_overtaken(self) -> None:
        """At most one for each result, which bounds what is spent on planning twice."""
        tree = self.run.tree
        if self._reviewed_at == tree.finished_count:
            return
        stale_before = time.time() - WORTH_WITHDRAWING * max(self.run.planner_latency.seconds, 1)
        stale = (n for n in self._pending() if n.direction and n.planned_at < stale_before)
        if node := next((node for node in stale if decisions.is_overtaken(tree, node)), None):
            self._reviewed_at = tree.finished_count
            self.offers.withdraw(node)

    def _reserve(self) -> None:
        run, tree = self.run, self.run.tree
        width = run.settings.bfts.max_parallel_nodes
        ahead = pacing.nodes_ahead(run.state, run.settings, run.refill_seconds)
        obstacle = "nothing is left that may be expanded"
        if run.may_change_course and (switch := tree.course.plain_switch(width)):
            run.log(switch)
        while len(tree.unfinished) < width + ahead and not tree.awaits_research:
            event = decisions.next_expansion(tree, slot_is_free=len(tree.unfinished) < width)
            grant = budgets.node_grant(run.state, run.record)
            if event is None or isinstance(grant, str):
                obstacle = grant if isinstance(grant, str) else obstacle
                break
            run.log(event.model_copy(update={"grant": grant}))
        if tree.budget_left and not tree.unfinished and not tree.awaits_research:
            run.log(SearchClosed(reason=obstacle))
        if confirmation := confirming.next_confirmation(
            tree, pacing.candidates(run.state, run.record)
        ):
            run.log(confirmation)

    def _ask_planner(self) -> None:
        for node in self._pending():
            if node.direction is not None:
                continue
            if node.parent_id is None:
                self.run.log(NodePlanned(id=ROOT, label="draft", direction=BASELINE_DIRECTION))
            elif node.parent_id not in self._asking:
                self._asking.add(node.parent_id)
                self.spawn(self._plan_children(self.run.tree.nodes[node.parent_id]))

    async def _plan_children(self, parent: Node) -> None:
        """One round at a time for a parent, so that each sees what the last one proposed."""
        children = [self.run.tree.nodes[name] for name in parent.children]
        planned = [child for child in children if child.direction is not None]
        unplanned = [child for child in children if child.direction is None]
        batches = next_batches(unplanned, len(planned))
        await together(self._plan(parent, planned, batch, n) for n, batch in enumerate(batches))
        self._asking.remove(parent.id)
        if not self.run.state.paused:
            self._ask_planner()

    async def _plan(self, parent: Node, planned: list[Node], batch: list[Node], rank: int) -> None:
        run, ledger, began = self.run, Ledger(), time.monotonic()
        family = Family(
            parent=parent,
            work=run.paths.node(parent.id).work,
            sources=source_entries(run.paths, read_report(run.paths, parent.id)),
            planned=planned,
            unplanned=batch,
            left_to_others=rank * MAX_AT_ONCE,
            hints=run.tree.hints,
            idea=run.tree.course.idea(batch[0].idea),
            uncovered=run.tree.evidence.uncovered,
        )
        allowance = sum(budgets.share(child.grant, budgets.PLANNER_SHARE) for child in batch)
        model = Model(
            self.server, "planner", ledger, run.record.provision.context_tokens, allowance
        )
        events = await plan(model, run.record.experiment, family)
        run.planner_latency.note(began)
        # Some may have been withdrawn since.
        run.log(*(event for event in events if event.id in run.tree.nodes), tokens=ledger)

    def _post_notice(self) -> None:
        notice = Notice(
            paused=self.run.state.paused,
            width=self.run.settings.bfts.max_parallel_nodes,
            not_after=budgets.search_deadline(self.run.state, self.run.record),
            more_to_come=self.run.tree.budget_left > 0,
            released_at=self.run.tasks.released_at,
            longest_seconds=self.run.state.times.longest,
            refill_seconds=round(self.run.refill_seconds, -1),
        )
        if notice != self._notice:
            self.run.pool.post(notice)
            self._notice = notice
