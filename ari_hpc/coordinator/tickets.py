"""Keeps a ticket in the pool for all work that is planned and unclaimed."""

import math

from ari_hpc.checkpoint.pool import ConfirmationTicket, NodeTicket, Offer, PoolStatus, Ticket
from ari_hpc.coordinator import budgets
from ari_hpc.coordinator.run import LiveRun
from ari_hpc.domain.events import ConfirmationFinished, NodeWithdrawn
from ari_hpc.domain.report import Brief
from ari_hpc.search import decisions
from ari_hpc.search.node import ROOT, Node, PendingConfirmation, Work
from ari_hpc.search.tree import Tree


def brief(tree: Tree, node: Node) -> Brief:
    return Brief(
        node_id=node.id,
        parent_id=node.parent_id,
        ancestor_ids=[ancestor.id for ancestor in tree.ancestors(node)],
        depth=node.depth,
        label=node.label,
        raw_label=node.raw_label,
        original_direction=node.direction or "",
        idea=node.idea,
    )


class TicketPublisher:
    def __init__(self, run: LiveRun) -> None:
        self.run = run
        self._offers: dict[str, Offer] = {}
        self._status: PoolStatus | None = None
        # Listed in the order in which tickets move, so that none is missed and offered twice.
        on_disk = run.pool.offers()
        taken = [Offer(c.id, c.attempt, 0) for c in (*run.pool.claims(), *run.pool.handed_in())]
        for offer in (*taken, *on_disk):
            work = run.tree.unfinished.get(offer.id)
            if work and work.attempt == offer.attempt:
                self._offers[offer.id] = offer
            elif offer in on_disk:
                run.pool.withdraw(offer)

    def post_status(self) -> None:
        """Tells the tasks what they need to know in order to stay or to leave."""
        run = self.run
        status = PoolStatus(
            paused=run.state.paused,
            width=run.width,
            not_after=budgets.search_deadline(run.state, run.record),
            more_to_come=run.tree.budget_left > 0,
            released_at=run.tasks.released_at,
            longest_seconds=run.state.times.longest,
            refill_seconds=round(run.refill_seconds, -1),
        )
        if status != self._status:
            run.pool.set_status(status)
            self._status = status

    def offer_planned_work(self) -> None:
        unfinished = self.run.tree.unfinished
        self._offers = {name: offer for name, offer in self._offers.items() if name in unfinished}
        for work in unfinished.values():
            offered = self._offers.get(work.id)
            is_planned = not isinstance(work, Node) or work.direction is not None
            if (
                is_planned
                and not work.task
                and (offered is None or offered.attempt != work.attempt)
            ):
                offer = self._offers[work.id] = Offer(work.id, work.attempt, self._priority(work))
                self.run.pool.offer(offer, self._ticket(work))

    def withdraw(self, work: Work) -> None:
        """Does nothing if a task has just claimed the ticket."""
        offered = self._offers.get(work.id)
        if offered and offered.attempt == work.attempt and not self.run.pool.withdraw(offered):
            return
        if isinstance(work, Node):
            self.run.commit(NodeWithdrawn(id=work.id))
        else:
            self.run.commit(ConfirmationFinished(id=work.id, confirmation=None))

    def _priority(self, work: Work) -> float:
        parent = self.run.tree.parent(work) if isinstance(work, Node) else None
        is_urgent = work.attempt > 1 or (isinstance(work, Node) and work.was_requested)
        return parent.standing.merit if parent and not is_urgent else math.inf

    def _ticket(self, work: Work) -> Ticket:
        tree, measure = self.run.tree, self.run.settings.measure
        seconds = decisions.measure_seconds(tree, measure)
        if isinstance(work, PendingConfirmation):
            return ConfirmationTicket(
                ancestors={
                    n: decisions.shown_ancestors(tree, tree.nodes[n]) for n in work.node_ids
                },
                baseline=ROOT if tree.baseline else None,
                measure_seconds=seconds,
            )
        node = tree.nodes[work.id]
        parent = tree.parent(node)
        baseline = tree.baseline.result if tree.baseline else None
        tokens = budgets.share(node.grant, budgets.LOOP_SHARE)
        return NodeTicket(
            ancestors=decisions.shown_ancestors(tree, node),
            inherited=node.inherited,
            idea=tree.idea_state.idea(node.idea),
            contract=tree.evidence.contract,
            hints=tree.hints,
            tokens=int(tokens) if math.isfinite(tokens) else None,
            bytes=node.grant.bytes,
            not_after=budgets.search_deadline(self.run.state, self.run.record),
            roots_machine=baseline.machine if baseline else "",
            baselines=tree.baselines,
            brief=brief(tree, node),
            parent_result=parent.result if parent else None,
            repeats=decisions.repeats(tree, measure),
            measure_seconds=seconds,
        )
