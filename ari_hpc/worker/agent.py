"""Sets the model to work on a node's files, with the node's prompt and tools."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from ari_hpc.agents.react import Conversation, ReactLoop
from ari_hpc.agents.rewrite import rewrite
from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.pool import ClaimedTicket, NodeTicket
from ari_hpc.checkpoint.trace import Trace
from ari_hpc.domain.report import Ledger
from ari_hpc.harness.allocation import describe_hardware
from ari_hpc.harness.series import MeasurementSeries
from ari_hpc.harness.snapshot import Snapshot
from ari_hpc.harness.sub_jobs import SubJobs, jobs_mount
from ari_hpc.harness.workbench import MAX_RESULT_CHARACTERS, Workbench
from ari_hpc.literature.library import Library
from ari_hpc.llm import prompts
from ari_hpc.llm.faults import AllowanceSpent
from ari_hpc.llm.model import Model
from ari_hpc.llm.prompts import excerpt
from ari_hpc.llm.reply import Json
from ari_hpc.llm.toolbox import Source, Toolbox, connected, users_servers
from ari_hpc.memory.stores import NodeMemory, RunMemory
from ari_hpc.skills.node import benchmark_skill, coding_skill, hpc_skill, memory_skill, web_skill
from ari_hpc.worker.context import WorkerContext

SHOWN_TO_REACT = 3000  # characters of files; it can read the rest itself


@dataclass
class NodeAgent:
    context: WorkerContext
    ticket: NodeTicket
    claim: ClaimedTicket
    series: MeasurementSeries
    starting_files: Snapshot

    async def edit_files(self, ledger: Ledger) -> str:
        """Returns the model's own account of what it did."""
        context, allowance = self.context, self.ticket.tokens
        model = Model(
            context.server,
            "agent",
            ledger,
            context.record.context_tokens,
            math.inf if allowance is None else allowance,
        )
        trace = Trace(context.paths.attempt(self.claim.name).trace)
        trace.add("task", self.ticket.brief.original_direction)
        try:
            if context.settings.agent.mode == "react":
                return await self._react(model, trace)
            prompt, known = partial(self._prompt, "rewrite"), list(self.starting_files.hashes)
            return await rewrite(model, prompt, self.series.work, known, trace)
        except AllowanceSpent as spent:
            return spent.cause

    async def _react(self, model: Model, trace: Trace) -> str:
        settings, allocation = self.context.settings, self.context.allocation
        variables = {"ARI_CURRENT_NODE_ID": self.claim.id, "ARI_SEED": "1"}
        mounts = list(self.series.runner.ancestors)
        if settings.slurm.sub_jobs:
            mounts.append(jobs_mount(self.context.paths, self.claim))
        async with allocation.sandbox(self.series.work, mounts, variables) as sandbox:
            bench = Workbench(
                allocation=allocation,
                sandbox=sandbox,
                series=self.series,
                command_seconds=settings.agent.command_timeout,
                measure_seconds=self.ticket.measure_seconds,
                max_characters=min(MAX_RESULT_CHARACTERS, model.context_tokens // 3),
            )
            conversation = Conversation(self._prompt("react", SHOWN_TO_REACT), model.context_tokens)
            async with self._tools(bench) as toolbox:
                loop = ReactLoop(model, bench, conversation, trace, toolbox)
                warming = asyncio.create_task(bench.warm_up())
                try:
                    return await loop.run(settings.bfts.max_react_steps)
                finally:
                    await warming

    @asynccontextmanager
    async def _tools(self, bench: Workbench) -> AsyncIterator[Toolbox]:
        """Connects the skills that this node needs, and the user's own servers."""
        context, claim, ticket = self.context, self.claim, self.ticket
        paths, record, settings = context.paths, context.record, context.settings
        slurm, attempt = settings.slurm, paths.attempt(claim.name)
        own = NodeMemory(RunMemory.of(paths, record), claim.id, ticket.brief.ancestor_ids, attempt)
        skills = [coding_skill(bench), memory_skill(lambda: own)]
        if slurm.rank_count > 1 or slurm.gpus or slurm.sub_jobs:
            sub_jobs = SubJobs(bench, paths, claim, slurm.sub_jobs) if slurm.sub_jobs else None
            skills.append(hpc_skill(bench, describe_hardware(settings, context.identity), sub_jobs))
        if record.experiment.self_measured:
            skills.append(benchmark_skill())
        if settings.web.enabled:
            skills.append(web_skill(Library(settings.web, paths.web_turns)))
        servers: dict[str, Source] = {f"ari-{skill.name}": skill for skill in skills}
        servers |= users_servers(settings.skills, record.workspace, str(paths.root), claim.id)
        async with connected(servers, settings.agent.command_timeout) as toolbox:
            yield toolbox
        await own.close()

    def _prompt(self, name: str, room: int) -> list[Json]:
        record, ticket, files = self.context.record, self.ticket, self.starting_files
        told = f"{ticket.brief.original_direction} {record.experiment.text} {record.experiment.run}"
        return prompts.messages(
            name,
            experiment=record.experiment,
            settings=record.settings,
            has_data=bool(record.data or record.settings.sandbox.data),
            brief=ticket.brief,
            hints=ticket.hints,
            idea=ticket.idea,
            contract=ticket.contract,
            inherited=[self._ancestors_data(*each) for each in ticket.inherited.items()],
            parent=ticket.parent_result,
            fixed_inputs=self.context.fixed_inputs,
            files=excerpt(files.folder, files.sources, room, told, whole=True),
        )

    def _ancestors_data(self, ancestor: str, names: list[str]) -> dict[str, object]:
        folder = self.context.paths.node(ancestor)
        files = (
            entry.path for entry in folders.walk_if_there(folder.measured) if entry.kind == "file"
        )
        others = [name for name in files if name != folder.measurements.name]
        return {"folder": f"/ancestors/{ancestor}", "names": names, "files": others}
