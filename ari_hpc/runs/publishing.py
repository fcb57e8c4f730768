"""Writes a run's paper, builds its bundle and grades it, from outside a coordinator."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.lease import awaited_head, holding
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.cluster import quota
from ari_hpc.coordinator import stages
from ari_hpc.coordinator.run import LiveRun, Observer, open_live_run
from ari_hpc.domain.events import Stage, StageFinished
from ari_hpc.errors import BadInput
from ari_hpc.llm.access import require_model
from ari_hpc.llm.server import Server
from ari_hpc.ors.grade import Grade
from ari_hpc.paper.stages import bundle
from ari_hpc.paper.study import study_of
from ari_hpc.settings.layers import Layer
from ari_hpc.settings.policy import check_servers, policies_in_force
from ari_hpc.settings.venue import read_venue


async def write_paper(
    paths: PathManager, layers: Sequence[Layer], observer: Observer, last: Stage = "paper"
) -> None:
    async with _reopened(paths, layers, observer) as (run, server):
        await stages.write_and_grade(run, server, last)


async def grade_run(paths: PathManager, layers: Sequence[Layer], observer: Observer) -> Grade:
    await check_reproduction(paths, layers, observer, "ors")
    return Grade.model_validate_json(paths.ors.grade.read_bytes())


async def check_reproduction(
    paths: PathManager, layers: Sequence[Layer], observer: Observer, last: Stage
) -> None:
    """Checks the paper as it stands. If the best result has none, that is written first."""
    async with _reopened(paths, layers, observer) as (run, server):
        has_paper = paths.paper.markdown.exists() and run.state.has_current_paper
        await stages.write_and_grade(run, server, last, writes_paper=not has_paper)


@asynccontextmanager
async def _reopened(
    paths: PathManager, layers: Sequence[Layer], observer: Observer
) -> AsyncIterator[tuple[LiveRun, Server]]:
    """Opens a run that has no coordinator, with `layers` for this once."""
    with _at_rest(paths, observer) as run:
        record = run.record
        settings = record.settings_with(layers).settings
        record.policies, record.head = policies_in_force(record.policies), "here"
        require_model(settings.llm)
        check_servers(settings, record.policies)
        if settings.evaluator.venue != record.settings.evaluator.venue:
            record.venue = read_venue(settings.evaluator.venue)
        record.provision.context_tokens = settings.llm.context_tokens or record.context_tokens
        run.record, _ = quota.within_quota(record, settings)
        async with Server(settings.llm) as server:
            yield run, server


@contextmanager
def _at_rest(paths: PathManager, observer: Observer) -> Iterator[LiveRun]:
    """A queued head job is known by the lease that it will take, so no other may take that."""
    if (head := awaited_head(paths)) and head.why_it_waits():
        fix = f"Wait for it, or end it with `ari-hpc cancel {paths.run_id}`."
        raise BadInput(f"{paths.run_id} is under way.", fix)
    with holding(paths) as lease, open_live_run(lease, observer) as run:
        yield run


async def build_bundle(
    paths: PathManager, layers: Sequence[Layer], target: Path | None, observer: Observer
) -> str:
    study = await asyncio.to_thread(study_of, paths, layers)
    if target:
        folders.require_unused(target)
        return await bundle(study, target.absolute(), observer.say)
    with _at_rest(paths, observer) as run:
        digest = await bundle(study, paths.ear, observer.say)
        run.commit(StageFinished(stage="ear", note=digest))
    return digest
