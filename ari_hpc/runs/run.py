"""Runs as Python objects, for programs that start and read them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from ari_hpc.checkpoint.lease import holding
from ari_hpc.checkpoint.paths import PaperFolder, PathManager, all_runs, find_run
from ari_hpc.checkpoint.reader import read_run
from ari_hpc.checkpoint.record import Head, read_record
from ari_hpc.checkpoint.research import read_contract, read_ideas
from ari_hpc.checkpoint.sources import read_report
from ari_hpc.checkpoint.state import RunState
from ari_hpc.domain.events import Event, Stage
from ari_hpc.domain.report import NodeReport
from ari_hpc.domain.research import Contract, Ideas
from ari_hpc.errors import BadInput
from ari_hpc.memory.stores import Found, NodeMemory, RunMemory
from ari_hpc.memory.verification import Audit, VerifiedContext, audit_memory, verified_context
from ari_hpc.ors.reproduction import Reproduction
from ari_hpc.settings.documents import read_text
from ari_hpc.settings.experiment_folder import read_experiment
from ari_hpc.settings.layers import Layer
from ari_hpc.settings.sources import given_layers, workspace_path
from ari_hpc.views.status import Status, read_status
from ari_scheduler import Backend

if TYPE_CHECKING:
    from ari_hpc.checkpoint.science_data import ScienceData
    from ari_hpc.gate.findings import GateReport
    from ari_hpc.ors.grade import Grade

LONGEST_POLL_SECONDS = 30


@dataclass(frozen=True)
class Run:
    """Every answer is read from the checkpoint when it is asked for."""

    paths: PathManager

    @property
    def id(self) -> str:
        return self.paths.run_id

    @property
    def checkpoint(self) -> Path:
        return self.paths.root

    def status(self) -> Status:
        return read_status(self.paths)

    def wait(self, seconds: float = float("inf")) -> Status:
        """Waits until the run is neither queued nor running. Raises TimeoutError."""
        began = time.monotonic()
        while (status := self.status()).state in ("queued", "running"):
            if (waited := time.monotonic() - began) >= seconds:
                raise TimeoutError(f"{self.id} is still {status.state}")
            time.sleep(min(0.2 + waited / 20, LONGEST_POLL_SECONDS, seconds - waited))
        return status

    def cancel(self) -> None:
        from ari_hpc.runs.cancel import cancel

        cancel(self.paths, _Unwatched())

    def resume(self, settings: Mapping[str, Any] | None = None) -> None:
        """Checks everything and returns; the run outlives this process."""
        from ari_hpc.runs import launch
        from ari_hpc.runs.preflight import Preflight
        from ari_hpc.runs.prepare import check_and_store, revise, with_placement

        layers, status = [*given_layers(), Layer("--set", settings or {})], self.status()
        if not settings and launch.lift_pause(self.paths, status):
            return
        if status.state == "finished" and not settings:
            raise BadInput(f"{self.id} has finished.", "Give it more `bfts.max_total_nodes`.")
        request = with_placement(revise(status, layers), status, None, None)
        request.head = "login" if request.head == "here" else request.head
        with holding(self.paths) as lease:
            check_and_store(lease, request, Preflight(_Unwatched().say))
        launch.leave_running(self.paths)

    def report(self, node: str | int = "best") -> NodeReport:
        run = read_run(self.paths)
        return run.report(run.finished_node(str(node)))

    def reports(self) -> list[NodeReport]:
        """Returns them in the order in which the nodes finished."""
        run = read_run(self.paths)
        present = (name for name in run.tree.finished if self.paths.node(name).path.exists())
        return [run.report(run.tree.nodes[name]) for name in present]

    def ideas(self) -> Ideas | None:
        return read_ideas(self.paths)

    def contract(self) -> Contract | None:
        return read_contract(self.paths)

    def verified_context(self) -> VerifiedContext:
        return verified_context(self.paths, read_run(self.paths).tree)

    def audit_memory(self) -> Audit:
        return audit_memory(self.paths, read_run(self.paths).tree)

    def memory_of(self, node: str | int) -> NodeMemory:
        node, memory = str(node), RunMemory.of(self.paths, read_record(self.paths))
        if node.startswith("node_") and self.paths.node(node).report.is_file():
            return NodeMemory(memory, node, read_report(self.paths, node).ancestor_ids, None)
        run = read_run(self.paths)
        found = run.node(node)
        attempt = run.folder(found) if found.status == "running" else None
        return NodeMemory(
            memory, found.id, [each.id for each in run.tree.ancestors(found)], attempt
        )

    async def search_memory(
        self, query: str, limit: int = 5, node: str | int | None = None, *, traces: bool = False
    ) -> Found:
        """Searches the records of all nodes, or those that one of them can see."""
        if node is None:
            memory = RunMemory.of(self.paths, read_record(self.paths))
            return await memory.search(
                "react" if traces else "node", read_run(self.paths).tree.finished, query, limit
            )
        if traces:
            raise BadInput("A node cannot search traces.", "Leave out the node, or the traces.")
        own = self.memory_of(node)
        try:
            return await own.search(query, limit)
        finally:
            await own.close()

    def science_data(self) -> "ScienceData":
        from ari_hpc.paper.study import study_of

        return study_of(self.paths).data

    async def write_paper(self, stage: Stage = "paper") -> PaperFolder:
        from ari_hpc.runs import publishing

        await publishing.write_paper(self.paths, given_layers(), _Unwatched(), stage)
        return self.paths.paper

    def check_paper(self, file: Path | None = None) -> "GateReport":
        from ari_hpc.paper.release import check_paper
        from ari_hpc.paper.study import study_of

        return check_paper(study_of(self.paths, given_layers()), file)

    async def typeset_paper(self) -> "GateReport":
        from ari_hpc.paper.release import typeset_edited
        from ari_hpc.paper.study import study_of

        study = study_of(self.paths, given_layers())
        return await typeset_edited(study, _Unwatched().say)

    def paper(self) -> str:
        if not self.paths.paper.markdown.exists():
            raise BadInput(f"{self.id} has no paper.", "`ari-hpc paper` writes it.")
        return read_text(self.paths.paper.markdown)

    async def build_ear(self) -> str:
        from ari_hpc.runs import publishing

        return await publishing.build_bundle(self.paths, [], None, _Unwatched())

    async def reproduce(self) -> Reproduction:
        from ari_hpc.runs import publishing

        await publishing.check_reproduction(
            self.paths, given_layers(), _Unwatched(), "reproduction"
        )
        return Reproduction.model_validate_json(self.paths.ors.reproduction.read_bytes())

    async def grade(self) -> "Grade":
        from ari_hpc.runs import publishing

        return await publishing.grade_run(self.paths, given_layers(), _Unwatched())


class _Unwatched:
    def say(self, text: str) -> None:
        pass

    def on_event(self, event: Event, state: RunState) -> None:
        pass


def open_run(run: str | Path | None = None, workspace: str | Path | None = None) -> Run:
    return Run(find_run(workspace_path(workspace), None if run is None else str(run)))


def list_runs(workspace: str | Path | None = None) -> list[Run]:
    """Returns them oldest first."""
    return [*map(Run, all_runs(workspace_path(workspace)))]


def start_run(
    experiment: str | Path,
    settings: Mapping[str, Any] | None = None,
    *,
    backend: Backend = "local",
    workspace: str | Path | None = None,
    trusted: bool = True,
) -> Run:
    """Checks everything and returns; the run outlives this process. `settings` are as `--set`.

    Unless they are `trusted`, they may hold only what an experiment's front matter may.
    """
    from ari_hpc.runs import launch
    from ari_hpc.runs.preflight import Preflight
    from ari_hpc.runs.prepare import describe_run

    if backend not in get_args(Backend):
        raise BadInput(f"There is no backend {backend!r}.", 'Write "local" or "slurm".')
    folder = read_experiment(Path(experiment))
    layers = [*given_layers(), Layer("--set", settings or {}, trusted)]
    head: Head = "job" if backend == "slurm" else "login"
    request = describe_run(folder, layers, workspace_path(workspace), backend, head)
    paths, _ = launch.submit_run(folder, request, Preflight(_Unwatched().say))
    return Run(paths)
