"""Writes and checks a run's paper, and builds its bundle, from outside a coordinator."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.events import Stage, StageFinished
from ari_hpc.checkpoint.lease import holding
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import read_record
from ari_hpc.coordinator import admission, publishing, quota
from ari_hpc.coordinator.dispatch.head import awaited_head
from ari_hpc.coordinator.run import Observer, Run, opened
from ari_hpc.coordinator.state import RunState
from ari_hpc.errors import BadInput
from ari_hpc.gate.findings import GateReport
from ari_hpc.llm.server import Server
from ari_hpc.operations import preflight
from ari_hpc.ors.grade import Grade
from ari_hpc.paper.references import RelatedWork, read_bibliography
from ari_hpc.paper.release import release
from ari_hpc.paper.stages import bundle
from ari_hpc.paper.study import Study
from ari_hpc.settings.documents import read_text
from ari_hpc.settings.layers import Layer
from ari_hpc.settings.policy import policies_in_force
from ari_hpc.settings.venue import read_venue


def study_of(paths: PathManager, layers: Sequence[Layer] = ()) -> Study:
    record = read_record(paths)
    record.settings = record.settings_with(layers).settings
    return Study.of(paths, record, RunState.replay(paths, record).tree)


async def write_paper(
    paths: PathManager, layers: Sequence[Layer], observer: Observer, last: Stage = "paper"
) -> None:
    """Of the best result so far."""
    async with _reopened(paths, layers, observer) as (run, server):
        await publishing.publish(run, server, last)


async def grade_run(paths: PathManager, layers: Sequence[Layer], observer: Observer) -> Grade:
    await check_reproduction(paths, layers, observer, "ors")
    return Grade.model_validate_json(paths.ors.grade.read_bytes())


async def check_reproduction(
    paths: PathManager, layers: Sequence[Layer], observer: Observer, last: Stage
) -> None:
    """Of the paper as it stands. If there is none of the best result, it is written first."""
    async with _reopened(paths, layers, observer) as (run, server):
        has_paper = paths.paper.markdown.exists() and run.state.has_current_paper
        await publishing.publish(run, server, last, writes_paper=not has_paper)


@asynccontextmanager
async def _reopened(
    paths: PathManager, layers: Sequence[Layer], observer: Observer
) -> AsyncIterator[tuple[Run, Server]]:
    """With `layers` for this once."""
    with _at_rest(paths, observer) as run:
        record = run.record
        settings = record.settings_with(layers).settings
        record.policies, record.head = policies_in_force(record.policies), "here"
        preflight.require_model(settings.llm)
        admission.permit_servers(settings, record.policies)
        if settings.evaluator.venue != record.settings.evaluator.venue:
            record.venue = read_venue(settings.evaluator.venue)
        record.provision.context_tokens = (
            settings.llm.context_tokens or record.provision.context_tokens
        )
        run.record, _ = quota.within_quota(record, settings)
        async with Server(settings.llm) as server:
            yield run, server


@contextmanager
def _at_rest(paths: PathManager, observer: Observer) -> Iterator[Run]:
    """A queued head job is known by the lease that it will take, so no other may take that."""
    if (head := awaited_head(paths)) and head.why_it_waits(paths):
        fix = f"Wait for it, or end it with `ari-hpc cancel {paths.run_id}`."
        raise BadInput(f"{paths.run_id} is under way.", fix)
    with holding(paths) as lease, opened(lease, observer) as run:
        yield run


def check_paper(study: Study, file: Path | None) -> GateReport:
    """By default the run's own. gate.json says which text it is about by that text's hash."""
    own = study.paths.paper
    if file is None and not own.markdown.exists():
        raise BadInput(
            f"{study.paths.run_id} has no paper.",
            "Write it with `ari-hpc paper`, or name one with --paper.",
        )
    file = file or own.markdown
    if file.suffix.lower() not in (".tex", ".ltx", ".md", ".markdown", ".txt"):
        raise BadInput(
            f"The gate cannot read {file.name}.", "Give it the paper's .tex or .md file."
        )
    if not (text := read_text(file)).strip():
        raise BadInput(f"{file} is empty.", "Save the paper again.")
    report = study.gate.check(text, file.parent, is_latex=file.suffix.lower() in (".tex", ".ltx"))
    own.path.mkdir(exist_ok=True)
    atomic.write_model(own.gate, report)
    return report


async def typeset_edited(study: Study, say: Callable[[str], None]) -> GateReport:
    folder, report = study.paths.paper, check_paper(study, None)
    if not report.blocks:
        related = RelatedWork.model_validate_json(folder.related_work.read_bytes())
        own = study.record.settings.paper.bibliography or study.paths.bibliography
        related.papers |= read_bibliography(own) if own.exists() else {}
        await release(folder, read_text(folder.markdown), report, related, study.language, say)
    return report


async def build_bundle(
    paths: PathManager, layers: Sequence[Layer], target: Path | None, observer: Observer
) -> str:
    study = await asyncio.to_thread(study_of, paths, layers)
    if target:
        folders.require_unused(target)
        return await bundle(study, target.absolute(), observer.say)
    with _at_rest(paths, observer) as run:
        digest = await bundle(study, paths.ear, observer.say)
        run.log(StageFinished(stage="ear", note=digest))
    return digest
