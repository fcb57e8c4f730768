"""Gives the search its ideas and its contract, and decides what to do when it stalls."""

from ari_hpc.agents.contract import make_metric_spec
from ari_hpc.agents.ideas import IdeaPanel, decide_on_stall
from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.research import mint, read_ideas
from ari_hpc.coordinator import budgets
from ari_hpc.coordinator.run import LiveRun
from ari_hpc.domain.events import ContractMinted, IdeasRanked, SearchClosed
from ari_hpc.domain.report import Ledger
from ari_hpc.domain.research import Ideas
from ari_hpc.literature.library import Library
from ari_hpc.llm.model import Model, ResponseCache
from ari_hpc.llm.server import Server

IDEAS_SHARE = 0.5  # of the tokens for research; the contract needs some too


class Research:
    def __init__(self, run: LiveRun, server: Server) -> None:
        self.run, self.server = run, server
        self._decisions_written = self._results_seen = 0
        self._cache = ResponseCache(run.paths.calls, lambda tokens: run.commit(tokens=tokens))
        earlier = run.tree.evidence.contract  # which may have failed for want of tokens
        self._retries_contract = bool(earlier and earlier.left_out and not earlier.claims)

    async def keep_guiding(self) -> None:
        """The models are asked here, so that no task holds hardware while they think."""
        run, tree = self.run, self.run.tree
        try:
            while True:
                if tree.is_searching and tree.rules.max_total_nodes > 1 and not run.state.paused:
                    await self._take_next_step()
                await run.wait_for_event()
        finally:
            self.write_decisions()

    async def _take_next_step(self) -> None:
        run, tree, width = self.run, self.run.tree, self.run.width
        if not tree.idea_state.were_requested:
            await self._generate_ideas()
        if self._results_seen != tree.finished_count:
            self._results_seen = tree.finished_count
            if minted := run.state.minted_elsewhere(run.paths):
                run.commit(ContractMinted(contract=minted.contract))
        if tree.wants_a_contract or self._retries_contract:
            self._retries_contract = False
            proposed = await make_metric_spec(self._panel().model, run.record, run.paths, tree)
            run.commit(ContractMinted(contract=mint(run.paths, proposed)))
        stall = run.may_switch_ideas and tree.idea_state.stall_reason(width)
        if stall and not tree.idea_state.plain_switch(width):
            decision = await decide_on_stall(self._panel(), tree, stall)
            if not tree.idea_state.stall_reason(width):  # a result came in while the model thought
                return
            run.commit(decision)
            if decision.action == "terminate":
                run.commit(SearchClosed(reason="the judge saw no more to gain"))

    async def _generate_ideas(self) -> None:
        run, settings = self.run, self.run.settings
        if (found := read_ideas(run.paths)) is None:  # else the last coordinator got this far
            is_online = settings.web.enabled and settings.ideas.count
            library = Library(settings.web, run.paths.web_turns) if is_online else None
            found = await self._panel(IDEAS_SHARE).generate_ideas(settings.ideas.count, library)
            atomic.write_model(run.paths.ideas, found)
        run.commit(IdeasRanked(ideas=found.ideas, notes=found.notes))

    def _panel(self, share: float = 1) -> IdeaPanel:
        run = self.run
        allowance = share * budgets.research_tokens_left(run.state, run.record)
        context = run.record.context_tokens
        model = Model(self.server, "scientist", Ledger(), context, allowance, self._cache)
        return IdeaPanel(model, run.record.experiment, run.record.venue, run.paths.start)

    def write_decisions(self) -> None:
        """Copies the decisions from the journal to a file. Each coordinator writes it anew."""
        run, decisions = self.run, self.run.tree.idea_state.decisions
        if not (unwritten := decisions[self._decisions_written :]):
            return
        mode = "a" if self._decisions_written else "w"
        with run.paths.decisions.open(mode, encoding="utf-8") as file:
            file.writelines(
                each.model_dump_json(exclude={"type", "lease"}) + "\n" for each in unwritten
            )
        if any(decision.new_ideas for decision in unwritten):
            listed = read_ideas(run.paths) or Ideas()
            listed.ideas = run.tree.idea_state.ideas
            atomic.write_model(run.paths.ideas, listed)
        self._decisions_written = len(decisions)
