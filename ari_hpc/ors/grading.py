"""From a paper and a submission to a grade: reproduce it, write a rubric, and judge by that.

`grading_stages` does so for a run, and `Reviewer` for anybody's work, by the same steps.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.create import hidden_paths
from ari_hpc.checkpoint.folders import sha256_of
from ari_hpc.checkpoint.paths import OrsFolder
from ari_hpc.checkpoint.state import RunState
from ari_hpc.domain.events import StageFinished
from ari_hpc.ear.manifest import verify
from ari_hpc.errors import BadInput
from ari_hpc.llm.access import open_model
from ari_hpc.llm.model import Model, ResponseCache
from ari_hpc.ors import grade
from ari_hpc.ors.exhibits import LOG, PaperText, exhibits_of
from ari_hpc.ors.generation import RubricWriter
from ari_hpc.ors.grade import Grade
from ari_hpc.ors.judge import SimpleJudge
from ari_hpc.ors.reproducer import Reproducer
from ari_hpc.ors.reproduction import (
    Reproduction,
    compare_with_any_paper,
    compare_with_own_paper,
    fingerprint,
)
from ari_hpc.ors.rubric import ExecutionProfile, TaskNode, freeze, read_rubric
from ari_hpc.ors.rubric_audit import RubricAudit, audit_rubric
from ari_hpc.paper.review import read_paper
from ari_hpc.paper.study import Study
from ari_hpc.settings.documents import read_text
from ari_hpc.settings.layers import Layer
from ari_hpc.settings.policy import policies_in_force
from ari_hpc.settings.schema import OrsSettings, Settings
from ari_hpc.settings.sources import resolve_settings, workspace_path


async def write_rubric(
    model: Model,
    settings: OrsSettings,
    paper: str,
    file: Path,
    profile: ExecutionProfile | None = None,
) -> RubricAudit:
    rubric, audit = await RubricWriter(model, PaperText(paper), settings.leaves).generate(profile)
    freeze(rubric, file)
    return audit


@dataclass(frozen=True)
class Submission:
    source: Path
    paper: str  # empty if none is given
    folder: OrsFolder  # for the results

    async def reproduce(
        self, reproducer: Reproducer, own_study: Study | None = None, *, retries: bool = True
    ) -> Reproduction:
        """Runs reproduce.sh, and compares what it wrote with the paper's numbers."""
        found = await reproducer.run(self.source, self.folder, retries=retries)
        files = self.folder.files
        if own_study:  # the gate knows which measurement each number stands for
            gate = own_study.gate.check(self.paper, own_study.paths.paper.path)
            found.comparisons = [*compare_with_own_paper(files, own_study.data, gate)]
        elif self.paper:
            written = exhibits_of(files, found.outputs, only_outputs=True)
            found.comparisons = [*compare_with_any_paper(self.paper, written)]
        atomic.write_model(self.folder.reproduction, found)
        return found

    def reproduction(self) -> Reproduction | None:
        file = self.folder.reproduction
        return Reproduction.model_validate_json(file.read_bytes()) if file.exists() else None

    async def judge(
        self, model: Model, settings: OrsSettings, rubric: Path, audit: RubricAudit | None = None
    ) -> tuple[Grade, TaskNode]:
        """Judges what the reproduction left, or else the submission as it is, with its own log."""
        tasks, was_run = read_rubric(rubric), True
        if ran := self.reproduction():
            exhibits, note = exhibits_of(self.folder.files, ran.outputs), ran.summary
        else:
            exhibits, note = exhibits_of(self.source, None), f"Its {LOG} was taken on trust."
            if not (self.source / LOG).is_file():
                was_run, note = False, "reproduce.sh was not run; see `ari-hpc ors reproduce`."
        judge = SimpleJudge(model, settings, exhibits, self.paper, was_run=was_run)
        found, graded = await grade.grade(judge, tasks)
        found.rubric_sha256, found.notes = sha256_of(rubric), [note]
        if audit and not audit.passed:
            found.notes.append(f"The rubric is weak. {audit.summary}")
            if audit.parts_lost:
                found.valid, found.doubts = False, ["The rubric lacks parts.", *found.doubts]
        grade.store(self.folder, found, graded)
        return found, graded


async def grading_stages(
    study: Study, state: RunState, model: Model, reproducer: Reproducer
) -> AsyncIterator[StageFinished]:
    """A run's submission is its own bundle."""
    paths, settings = study.paths, study.record.settings
    submission = Submission(paths.ear, read_text(paths.paper.markdown), paths.ors)
    paths.ors.path.mkdir(exist_ok=True)
    verify(paths.ear, state.ear_digest)
    is_graded = "ors" in state.stage_notes  # if not, this goes on after an interruption
    reproduction = await submission.reproduce(reproducer, study, retries=is_graded)
    yield StageFinished(stage="reproduction", note=reproduction.summary)
    audit = await _renew_rubric(model, settings, submission.paper, paths.ors)
    yield StageFinished(stage="rubric", note=audit.summary)
    found, _ = await submission.judge(model, settings.ors, paths.ors.rubric, audit)
    yield StageFinished(stage="ors", note=found.summary)


async def _renew_rubric(
    model: Model, settings: Settings, paper: str, folder: OrsFolder
) -> RubricAudit:
    """A run's rubric stays frozen for as long as its paper is the same."""
    slurm = settings.slurm
    made_from = hashlib.sha256(f"{settings.ors.leaves} {paper}".encode()).hexdigest()
    if folder.rubric_source.exists() and folder.rubric_source.read_text() == made_from:
        return RubricAudit.model_validate_json(folder.rubric_audit.read_bytes())
    profile = ExecutionProfile(
        machines=slurm.nodes, ranks=slurm.rank_count, cpus=slurm.cpus, gpus=slurm.gpus
    )
    audit = await write_rubric(model, settings.ors, paper, folder.rubric, profile)
    atomic.write_model(folder.rubric_audit, audit)
    atomic.write_text(folder.rubric_source, "" if audit.parts_lost else made_from)
    return audit


@dataclass(frozen=True)
class Reviewer:
    """The steps one at a time, for the `ors` commands and the skills."""

    given: Sequence[Layer]
    say: Callable[[str], None]

    async def generate_rubric(self, paper: Path, file: Path) -> RubricAudit:
        text, settings = read_paper(paper), self._settings()
        if file.exists() or not file.absolute().parent.is_dir():
            raise BadInput(f"{file} exists already, or its folder does not.", "Name another file.")
        async with open_model(settings, "judge") as model:
            return await write_rubric(model, settings.ors, text, file)

    async def reproduce(
        self,
        submission: Path,
        rubric: Path | None = None,
        paper: Path | None = None,
        out: Path | None = None,
    ) -> Reproduction:
        """The rubric's `execution_profile` stands where front matter would, below --set."""
        work = _open_submission(submission, paper, out)
        profile = read_rubric(rubric).execution_profile if rubric else None
        layers = [profile.layer(f"the execution_profile of {rubric}")] if profile else []
        settings, workspace = self._settings(*layers), workspace_path(None)
        hidden = hidden_paths(None, settings, workspace)
        return await work.reproduce(
            Reproducer(settings, policies_in_force(), workspace, hidden, self.say)
        )

    async def judge(
        self, submission: Path, rubric: Path, paper: Path | None = None, out: Path | None = None
    ) -> tuple[Grade, TaskNode]:
        work, settings = _open_submission(submission, paper, out), self._settings()
        read_rubric(rubric)  # a fault in it is told before any other
        if ran := work.reproduction():
            now = await asyncio.to_thread(fingerprint, submission, settings)
            if now.partition("-")[0] != ran.inputs.partition("-")[0]:
                raise BadInput(
                    f"{submission} has changed since it was reproduced.",
                    "Run `ari-hpc ors reproduce` again.",
                )
        async with open_model(settings, "judge") as model:
            model.cache = ResponseCache(work.folder.calls)
            return await work.judge(model, settings.ors, rubric)

    async def audit(self, paper: Path, venue: str) -> tuple[Grade, TaskNode]:
        rubric, text, settings = grade.audit_rubric_of(venue), read_paper(paper), self._settings()
        async with open_model(settings, "judge") as model:
            return await grade.audit_paper(model, settings.ors, text, rubric)

    def _settings(self, *below: Layer) -> Settings:
        return resolve_settings(None, [*below, *self.given]).settings


def check_rubric(rubric: Path, paper: Path | None = None) -> RubricAudit:
    return audit_rubric(read_rubric(rubric), read_paper(paper) if paper else None)


def _open_submission(submission: Path, paper: Path | None, out: Path | None) -> Submission:
    if not submission.is_dir():
        raise BadInput(f"There is no folder {submission}.", "Name the submission's folder.")
    real = submission.resolve()
    folder = (out or real.with_name(f"{real.name}.ors")).resolve()
    if folder.is_relative_to(real) or real.is_relative_to(folder):
        raise BadInput(f"{folder} and the submission lie in one another.", "Name another --out.")
    mark = OrsFolder(folder).mark
    if folder.exists() and any(folder.iterdir()) and not mark.exists():
        raise BadInput(f"{folder} is in use.", "Name a new or empty folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    mark.touch()
    return Submission(submission, read_paper(paper) if paper else "", OrsFolder(folder))
