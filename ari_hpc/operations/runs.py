"""Runs as Python objects, for programs that start and read them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from ari_hpc.checkpoint.contract import Contract, read_contract
from ari_hpc.checkpoint.events import Event, Stage
from ari_hpc.checkpoint.find import all_runs, find_run
from ari_hpc.checkpoint.ideas import Ideas, read_ideas
from ari_hpc.checkpoint.lease import holding
from ari_hpc.checkpoint.paths import PaperFolder, PathManager
from ari_hpc.checkpoint.record import Backend, Head, RunRecord, read_record
from ari_hpc.checkpoint.report import NodeReport
from ari_hpc.checkpoint.reproduction import Reproduction
from ari_hpc.checkpoint.sources import read_report
from ari_hpc.coordinator.state import RunState
from ari_hpc.errors import BadInput
from ari_hpc.memory.stores import Found, NodeMemory, RunMemory
from ari_hpc.memory.verification import Audit, VerifiedContext, audit_memory, verified_context
from ari_hpc.operations import nodes
from ari_hpc.operations.status import Status, read_status
from ari_hpc.search.tree import Tree
from ari_hpc.settings.documents import read_text
from ari_hpc.settings.experiment_folder import read_experiment
from ari_hpc.settings.layers import Layer
from ari_hpc.settings.sources import given_layers, workspace_path

if TYPE_CHECKING:
    from ari_hpc.gate.findings import GateReport
    from ari_hpc.ors.grade import Grade
    from ari_hpc.science.data import ScienceData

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
        """Until the run is neither queued nor running. Raises TimeoutError."""
        began = time.monotonic()
        while (status := self.status()).state in ("queued", "running"):
            if (waited := time.monotonic() - began) >= seconds:
                raise TimeoutError(f"{self.id} is still {status.state}")
            time.sleep(min(0.2 + waited / 20, LONGEST_POLL_SECONDS, seconds - waited))
        return status

    def cancel(self) -> None:
        from ari_hpc.coordinator import ending

        ending.cancel(self.paths, _Unwatched())

    def resume(self, settings: Mapping[str, Any] | None = None) -> None:
        """Checks everything and returns; the run outlives this process."""
        from ari_hpc.operations import launch
        from ari_hpc.operations.preflight import Preflight

        layers, status = [*given_layers(), Layer("--set", settings or {})], self.status()
        if not settings and launch.lift_pause(self.paths, status):
            return
        if status.state == "finished" and not settings:
            raise BadInput(f"{self.id} has finished.", "Give it more `bfts.max_total_nodes`.")
        request = launch.moved(launch.revise(status, layers), status, None, None)
        request.head = "login" if request.head == "here" else request.head
        with holding(self.paths) as lease:
            launch.check_and_store(lease, request, Preflight(_Unwatched().say))
        launch.leave_running(self.paths)

    def report(self, node: str | int = "best") -> NodeReport:
        return nodes.report_of(self.paths, nodes.find_finished(self.paths, str(node)))

    def reports(self) -> list[NodeReport]:
        """In the order in which the nodes finished."""
        tree = self._tree()
        present = (name for name in tree.finished if self.paths.node(name).path.exists())
        return [nodes.report_of(self.paths, tree.nodes[name]) for name in present]

    def ideas(self) -> Ideas | None:
        return read_ideas(self.paths)

    def contract(self) -> Contract | None:
        return read_contract(self.paths)

    def verified_context(self) -> VerifiedContext:
        return verified_context(self.paths, self._tree())

    def audit_memory(self) -> Audit:
        return audit_memory(self.paths, self._tree())

    def memory_of(self, node: str | int) -> NodeMemory:
        node, memory = str(node), RunMemory.of(self.paths, self._record())
        if node.startswith("node_") and self.paths.node(node).report.is_file():
            return NodeMemory(memory, node, read_report(self.paths, node).ancestor_ids, None)
        tree = self._tree()
        found = nodes.node_in(tree, node, self.id)
        attempt = nodes.folder_of(self.paths, found) if found.status == "running" else None
        return NodeMemory(memory, found.id, [each.id for each in tree.ancestors(found)], attempt)

    async def search_memory(
        self, query: str, limit: int = 5, node: str | int | None = None, *, traces: bool = False
    ) -> Found:
        """Of all nodes, or as one of them would find it."""
        if node is None:
            memory = RunMemory.of(self.paths, self._record())
            return await memory.search(
                "react" if traces else "node", self._tree().finished, query, limit
            )
        if traces:
            raise BadInput("A node cannot search traces.", "Leave out the node, or the traces.")
        own = self.memory_of(node)
        try:
            return await own.search(query, limit)
        finally:
            await own.close()

    def science_data(self) -> "ScienceData":
        from ari_hpc.operations import papers

        return papers.study_of(self.paths).data

    async def write_paper(self, stage: Stage = "paper") -> PaperFolder:
        from ari_hpc.operations import papers

        await papers.write_paper(self.paths, given_layers(), _Unwatched(), stage)
        return self.paths.paper

    def check_paper(self, file: Path | None = None) -> "GateReport":
        from ari_hpc.operations import papers

        return papers.check_paper(papers.study_of(self.paths, given_layers()), file)

    async def typeset_paper(self) -> "GateReport":
        from ari_hpc.operations import papers

        study = papers.study_of(self.paths, given_layers())
        return await papers.typeset_edited(study, _Unwatched().say)

    def paper(self) -> str:
        if not self.paths.paper.markdown.exists():
            raise BadInput(f"{self.id} has no paper.", "`ari-hpc paper` writes it.")
        return read_text(self.paths.paper.markdown)

    async def build_ear(self) -> str:
        from ari_hpc.operations import papers

        return await papers.build_bundle(self.paths, [], None, _Unwatched())

    async def reproduce(self) -> Reproduction:
        from ari_hpc.operations import papers

        await papers.check_reproduction(self.paths, given_layers(), _Unwatched(), "reproduction")
        return Reproduction.model_validate_json(self.paths.ors.reproduction.read_bytes())

    async def grade(self) -> "Grade":
        from ari_hpc.operations import papers

        return await papers.grade_run(self.paths, given_layers(), _Unwatched())

    def _record(self) -> RunRecord:
        return read_record(self.paths)

    def _tree(self) -> Tree:
        return RunState.replay(self.paths, self._record()).tree


class _Unwatched:
    def say(self, text: str) -> None:
        pass

    def on_event(self, event: Event, state: RunState) -> None:
        pass


def open_run(run: str | Path | None = None, workspace: str | Path | None = None) -> Run:
    return Run(find_run(workspace_path(workspace), None if run is None else str(run)))


def list_runs(workspace: str | Path | None = None) -> list[Run]:
    """Oldest first."""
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
    from ari_hpc.operations import launch
    from ari_hpc.operations.preflight import Preflight

    if backend not in get_args(Backend):
        raise BadInput(f"There is no backend {backend!r}.", 'Write "local" or "slurm".')
    folder = read_experiment(Path(experiment))
    layers = [*given_layers(), Layer("--set", settings or {}, trusted)]
    head: Head = "job" if backend == "slurm" else "login"
    request = launch.describe_run(folder, layers, workspace_path(workspace), backend, head)
    paths, _ = launch.submit_run(folder, request, Preflight(_Unwatched().say))
    return Run(paths)
