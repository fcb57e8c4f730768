"""The ORS stages of a run: a rubric from its paper, its bundle reproduced, and the grade."""

import hashlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.events import StageFinished, TasksEnded
from ari_hpc.checkpoint.folders import sha256_of
from ari_hpc.checkpoint.reproduction import Order, Reproduction
from ari_hpc.coordinator import budgets
from ari_hpc.coordinator.dispatch import jobs
from ari_hpc.coordinator.reproducing import Reproducer
from ari_hpc.coordinator.run import Run
from ari_hpc.ear.manifest import verify
from ari_hpc.llm.model import Model
from ari_hpc.ors import grade
from ari_hpc.ors.exhibits import exhibits_of
from ari_hpc.ors.generation import RubricWriter
from ari_hpc.ors.judge import SimpleJudge
from ari_hpc.ors.passages import PaperText
from ari_hpc.ors.reproduction import compare_with_own_paper
from ari_hpc.ors.rubric import ExecutionProfile, TaskNode, freeze, read_rubric
from ari_hpc.ors.rubric_audit import RubricAudit
from ari_hpc.paper.study import Study
from ari_hpc.search import decisions
from ari_hpc.settings.documents import read_text


@dataclass
class OrsStages:
    run: Run
    study: Study
    model: Model

    def __post_init__(self) -> None:
        self.paths, self.settings, self.folder = (
            self.run.paths,
            self.run.settings,
            self.run.paths.ors,
        )
        self.paper = read_text(self.paths.paper.markdown)

    async def stages(self) -> AsyncIterator[StageFinished]:
        self.folder.path.mkdir(exist_ok=True)
        reproduction = await self._reproduce()
        yield StageFinished(stage="reproduction", note=reproduction.summary)
        rubric, audit = await self._rubric()
        yield StageFinished(stage="rubric", note=audit.summary)
        exhibits = exhibits_of(self.folder.files, reproduction.outputs)
        found, graded = await grade.grade(
            SimpleJudge(self.model, self.settings.ors, exhibits, self.paper), rubric
        )
        found.rubric_sha256 = sha256_of(self.folder.rubric)
        found.notes = [
            reproduction.summary,
            *[f"The rubric is weak. {audit.summary}"] * (not audit.passed),
        ]
        if audit.parts_lost and not audit.passed:
            found.valid, found.doubts = False, ["The rubric lacks parts.", *found.doubts]
        grade.store(self.folder, found, graded)
        yield StageFinished(stage="ors", note=found.summary)

    async def _rubric(self) -> tuple[TaskNode, RubricAudit]:
        """Frozen, for as long as the paper is the same."""
        folder, slurm = self.folder, self.settings.slurm
        made_from = hashlib.sha256(f"{self.settings.ors.leaves} {self.paper}".encode()).hexdigest()
        if not (folder.rubric_source.exists() and folder.rubric_source.read_text() == made_from):
            profile = ExecutionProfile(
                machines=slurm.nodes, ranks=slurm.rank_count, cpus=slurm.cpus, gpus=slurm.gpus
            )
            rubric, audit = await RubricWriter(
                self.model, PaperText(self.paper), self.settings.ors.leaves
            ).generate(profile)
            freeze(rubric, folder.rubric)
            atomic.write_model(folder.rubric_audit, audit)
            atomic.write_text(folder.rubric_source, "" if audit.parts_lost else made_from)
        return read_rubric(folder.rubric), RubricAudit.model_validate_json(
            folder.rubric_audit.read_bytes()
        )

    async def _reproduce(self) -> Reproduction:
        run, record, data = self.run, self.run.record, self.study.data
        verify(self.paths.ear, run.state.ear_digest)
        measurements = 2 * len(data.best.searched[data.metric].repeats)
        reproducer = Reproducer(
            self.settings,
            record.policies,
            record.workspace,
            [*record.hidden, self.paths.root],
            run.observer.say,
            data=record.data,
            data_links=record.data_links,
            seconds=measurements * decisions.measure_seconds(run.tree, self.settings.measure),
            affordable_seconds=budgets.affordable_seconds(run.state, record, 1, is_last=True),
            charge=self._charge,
            job_names={"slurm": f"{jobs.job_prefix(self.paths)}0"}
            if record.backend == "slurm" and record.head == "job"
            else {},
        )
        is_graded = "ors" in run.state.stage_notes  # if not, this goes on after an interruption
        found = await reproducer.run(self.paths.ear, self.folder, retries=is_graded)
        gate = self.study.gate.check(self.paper, self.paths.paper.path)
        found.comparisons = [*compare_with_own_paper(self.folder.files, data, gate)]
        atomic.write_model(self.folder.reproduction, found)
        return found

    def _charge(self, order: Order, seconds: float) -> None:
        """Its whole time is paid ahead, and what it leaves is given back."""
        gpus = order.settings.slurm.gpu_count
        cores = order.provision.fit.task_cpus
        self.run.log(TasksEnded(tasks=[], core_seconds=seconds * cores, gpu_seconds=seconds * gpus))
