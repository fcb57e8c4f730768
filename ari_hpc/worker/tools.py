"""Gives a node's loop the skills that it needs, and the user's own servers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ari_hpc.checkpoint.pool import Claim
from ari_hpc.checkpoint.tickets import NodeTicket
from ari_hpc.harness.sub_jobs import SubJobs
from ari_hpc.harness.workbench import Workbench
from ari_hpc.literature.library import Library
from ari_hpc.llm.toolbox import Source, Toolbox, connected, users_servers
from ari_hpc.memory.stores import NodeMemory, RunMemory
from ari_hpc.skills import benchmark, coding, hpc, memory, web
from ari_hpc.worker import hardware
from ari_hpc.worker.station import Station


@asynccontextmanager
async def tools_for(
    station: Station, ticket: NodeTicket, claim: Claim, bench: Workbench
) -> AsyncIterator[Toolbox]:
    paths, record, settings = station.paths, station.record, station.record.settings
    slurm, attempt = settings.slurm, paths.attempt(claim.name)
    own = NodeMemory(RunMemory.of(paths, record), claim.id, ticket.brief.ancestor_ids, attempt)
    skills = [coding.server(bench), memory.server(lambda: own)]
    if slurm.rank_count > 1 or slurm.gpus or slurm.sub_jobs:
        sub_jobs = SubJobs(bench, paths, claim, slurm.sub_jobs) if slurm.sub_jobs else None
        skills.append(hpc.server(bench, hardware.describe(settings, station.identity), sub_jobs))
    if record.experiment.self_measured:
        skills.append(benchmark.server())
    if settings.web.enabled:
        skills.append(web.server(Library(settings.web, paths.web_turns)))
    servers: dict[str, Source] = {f"ari-{skill.name}": skill for skill in skills}
    servers |= users_servers(settings.skills, record.workspace, str(paths.root), claim.id)
    async with connected(servers, settings.agent.command_timeout) as toolbox:
        yield toolbox
    await own.close()
