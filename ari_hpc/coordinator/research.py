"""Gives the search its ideas and its contract, and a new course when it stalls."""

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.contract import mint
from ari_hpc.checkpoint.events import ContractMinted, IdeasRanked, SearchClosed
from ari_hpc.checkpoint.ideas import Ideas, read_ideas
from ari_hpc.checkpoint.usage import Ledger
from ari_hpc.coordinator import budgets
from ari_hpc.coordinator.run import Run
from ari_hpc.literature.library import Library
from ari_hpc.llm.memo import Memo
from ari_hpc.llm.model import Model
from ari_hpc.llm.server import Server
from ari_hpc.science.contract import make_metric_spec
from ari_hpc.science.course import judge_course
from ari_hpc.science.ideas import Panel

IDEAS_SHARE = 0.5  # of the tokens for research; the contract needs some too


class Research:
    def __init__(self, run: Run, server: Server) -> None:
        self.run, self.server = run, server
        self._decisions_written = self._results_seen = 0
        self._memo = Memo(run.paths.calls, lambda tokens: run.log(tokens=tokens))
        earlier = run.tree.evidence.contract  # which may have failed for want of tokens
        self._retries_contract = bool(earlier and earlier.left_out and not earlier.claims)

    async def keep_guiding(self) -> None:
        """The models are asked here, so that no task holds hardware while they think."""
        run, tree = self.run, self.run.tree
        try:
            while True:
                self._write_decisions()
                if tree.is_searching and tree.rules.max_total_nodes > 1 and not run.state.paused:
                    await self._take_next_step()
                await run.pause()
        finally:
            self._write_decisions()

    async def _take_next_step(self) -> None:
        run, tree, width = self.run, self.run.tree, self.run.settings.bfts.max_parallel_nodes
        if not tree.course.is_set:
            await self._generate_ideas()
        if self._results_seen != tree.finished_count:
            self._results_seen = tree.finished_count
            if minted := self.run.state.minted_elsewhere(self.run.paths):
                self.run.log(ContractMinted(contract=minted.contract))
        if tree.wants_a_contract or self._retries_contract:
            self._retries_contract = False
            proposed = await make_metric_spec(self._panel().model, run.record, run.paths, tree)
            run.log(ContractMinted(contract=mint(run.paths, proposed)))
        stall = run.may_change_course and tree.course.stall(width)
        if stall and not tree.course.plain_switch(width):
            decision = await judge_course(self._panel(), tree, stall)
            if not tree.course.stall(width):  # a result came in while the judge thought
                return
            run.log(decision)
            if decision.action == "terminate":
                run.log(SearchClosed(reason="the judge saw no more to gain"))

    async def _generate_ideas(self) -> None:
        run, settings = self.run, self.run.settings
        if (found := read_ideas(run.paths)) is None:  # else the last coordinator got this far
            is_online = settings.web.enabled and settings.ideas.count
            library = Library(settings.web, run.paths.web_turns) if is_online else None
            found = await self._panel(IDEAS_SHARE).generate_ideas(settings.ideas.count, library)
            atomic.write_model(run.paths.ideas, found)
        run.log(IdeasRanked(ideas=found.ideas, notes=found.notes))

    def _panel(self, share: float = 1) -> Panel:
        run = self.run
        allowance = share * budgets.research_tokens_left(run.state, run.record)
        context = run.record.provision.context_tokens
        model = Model(self.server, "scientist", Ledger(), context, allowance, self._memo)
        return Panel(model, run.record.experiment, run.record.venue, run.paths.start)

    def _write_decisions(self) -> None:
        """A copy of what the journal says, which each coordinator writes anew."""
        run, decisions = self.run, self.run.tree.course.decisions
        if not (unwritten := decisions[self._decisions_written :]):
            return
        mode = "a" if self._decisions_written else "w"
        with run.paths.decisions.open(mode, encoding="utf-8") as file:
            file.writelines(
                each.model_dump_json(exclude={"type", "lease"}) + "\n" for each in unwritten
            )
        if any(decision.new_ideas for decision in unwritten):
            listed = read_ideas(run.paths) or Ideas()
            listed.ideas = run.tree.course.ideas
            atomic.write_model(run.paths.ideas, listed)
        self._decisions_written = len(decisions)
