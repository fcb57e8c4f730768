"""ORS for anybody's paper and submission, outside a run."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.folders import sha256_of
from ari_hpc.checkpoint.paths import OrsFolder
from ari_hpc.checkpoint.reproduction import Reproduction
from ari_hpc.errors import BadInput
from ari_hpc.llm.memo import Memo
from ari_hpc.operations.advice import asking
from ari_hpc.ors import grade, paper_audit
from ari_hpc.ors.exhibits import LOG, exhibits_of
from ari_hpc.ors.generation import RubricWriter
from ari_hpc.ors.grade import Grade
from ari_hpc.ors.judge import SimpleJudge
from ari_hpc.ors.passages import PaperText
from ari_hpc.ors.reproduction import compare_with_any_paper, fingerprint
from ari_hpc.ors.rubric import TaskNode, freeze, read_rubric
from ari_hpc.ors.rubric_audit import RubricAudit, audit_rubric
from ari_hpc.paper.reading import read_paper
from ari_hpc.settings.layers import Layer
from ari_hpc.settings.policy import policies_in_force
from ari_hpc.settings.sources import resolve_settings, workspace_path


def check_rubric(rubric: Path, paper: Path | None = None) -> RubricAudit:
    return audit_rubric(read_rubric(rubric), read_paper(paper) if paper else None)


def results_folder(submission: Path, out: Path | None) -> OrsFolder:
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
    return OrsFolder(folder)


@dataclass(frozen=True)
class Reviewer:
    given: Sequence[Layer]
    say: Callable[[str], None]

    async def generate_rubric(self, paper: Path, file: Path) -> RubricAudit:
        text, settings = read_paper(paper), resolve_settings(None, self.given).settings
        if file.exists() or not file.absolute().parent.is_dir():
            raise BadInput(f"{file} exists already, or its folder does not.", "Name another file.")
        async with asking(settings, "judge") as model:
            rubric, audit = await RubricWriter(
                model, PaperText(text), settings.ors.leaves
            ).generate()
        freeze(rubric, file)
        return audit

    async def reproduce(
        self,
        submission: Path,
        rubric: Path | None = None,
        paper: Path | None = None,
        out: Path | None = None,
    ) -> Reproduction:
        """The rubric's `execution_profile` stands where front matter would, below --set."""
        from ari_hpc.coordinator.reproducing import Reproducer
        from ari_hpc.operations.launch import hidden_paths

        folder, text = results_folder(submission, out), read_paper(paper) if paper else ""
        profile = read_rubric(rubric).execution_profile if rubric else None
        wished = [profile.layer(f"the execution_profile of {rubric}")] if profile else []
        settings, workspace = (
            resolve_settings(None, [*wished, *self.given]).settings,
            workspace_path(None),
        )
        hidden = hidden_paths(None, settings, workspace)
        found = await Reproducer(settings, policies_in_force(), workspace, hidden, self.say).run(
            submission, folder
        )
        if text:
            written = exhibits_of(folder.files, found.outputs, only_outputs=True)
            found.comparisons = [*compare_with_any_paper(text, written)]
            atomic.write_model(folder.reproduction, found)
        return found

    async def judge(
        self, submission: Path, rubric: Path, paper: Path | None = None, out: Path | None = None
    ) -> tuple[Grade, TaskNode]:
        """With what `reproduce` left in `out`, or else the folder as it is, with its own log."""
        folder, tasks = results_folder(submission, out), read_rubric(rubric)
        settings, text = (
            resolve_settings(None, self.given).settings,
            read_paper(paper) if paper else "",
        )
        if folder.reproduction.exists():
            ran = Reproduction.model_validate_json(folder.reproduction.read_bytes())
            now = await asyncio.to_thread(fingerprint, submission, settings)
            if now.partition("-")[0] != ran.inputs.partition("-")[0]:
                raise BadInput(
                    f"{submission} has changed since it was reproduced.",
                    "Run `ari-hpc ors reproduce` again.",
                )
            exhibits, note = exhibits_of(folder.files, ran.outputs), ran.summary
        else:
            exhibits = exhibits_of(submission, None)
            note = (
                f"Its {LOG} was taken on trust."
                if (submission / LOG).is_file()
                else "reproduce.sh was not run; see `ari-hpc ors reproduce`."
            )
        folder.calls.mkdir(parents=True, exist_ok=True)
        was_run = folder.reproduction.exists() or (submission / LOG).is_file()
        async with asking(settings, "judge") as model:
            model.memo = Memo(folder.calls)
            found, graded = await grade.grade(
                SimpleJudge(model, settings.ors, exhibits, text, was_run=was_run), tasks
            )
        found.rubric_sha256, found.notes = sha256_of(rubric), [note]
        grade.store(folder, found, graded)
        return found, graded

    async def audit(self, paper: Path, venue: str) -> tuple[Grade, TaskNode]:
        rubric, text = paper_audit.audit_rubric_of(venue), read_paper(paper)
        settings = resolve_settings(None, self.given).settings
        async with asking(settings, "judge") as model:
            return await paper_audit.audit_paper(model, settings.ors, text, rubric)
