"""What a model can do to its node. Files are read and written from inside the sandbox."""

import json
import shlex
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.create import (
    AdmittedData,
    gather_inputs,
    hidden_paths,
    tell_what_is_left_out,
)
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.cluster import admission
from ari_hpc.errors import AriError
from ari_hpc.harness.allocation import Allocation, open_allocation
from ari_hpc.harness.measure import MeasurementRunner
from ari_hpc.harness.outputs import Outputs
from ari_hpc.harness.readings import MeasurementFailed
from ari_hpc.harness.series import MeasurementSeries
from ari_hpc.harness.snapshot import ProtectedFiles, Snapshot
from ari_hpc.resources import user_cache
from ari_hpc.sandbox.provide import SandboxPlan
from ari_hpc.sandbox.sandbox import Completed, Sandbox
from ari_hpc.sandbox.view import SandboxError
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.experiment_folder import ExperimentFolder
from ari_hpc.settings.fields import format_duration
from ari_hpc.settings.policy import policies_in_force
from ari_hpc.settings.schema import Settings
from ari_hpc.text import cut_middle, last_lines
from ari_scheduler.processes import Identity

FILE_SECONDS = 60
MAX_RESULT_CHARACTERS = 8000

_STOPS = {
    "time": "Stopped after {limit}; pass a larger timeout_seconds if it needs more.",
    "output": "Stopped for printing too much.",
    "killed": "The shell was killed.",
}


class ToolFailure(AriError):
    """The model's mistake, to be told to it."""


@dataclass
class Workbench:
    allocation: Allocation
    sandbox: Sandbox
    series: MeasurementSeries
    command_seconds: float
    measure_seconds: float
    max_characters: int  # of one result
    summary: str | None = None  # set by `finish`
    _broken: Exception | None = None

    def raise_if_broken(self) -> None:
        """MCP turns every error into a reply, but a fault of the machine is not the model's."""
        if self._broken:
            raise self._broken

    async def warm_up(self) -> None:
        """Starts the sandbox while the model thinks. Its first command meets any fault again."""
        async with self.allocation.turn:
            with suppress(SandboxError, OSError):
                await self.sandbox.start()

    async def bash(self, command: str, seconds: float | None = None) -> str:
        seconds = seconds or self.command_seconds
        done = await self._run(command, seconds)
        lines = [cut_middle(done.text, self.max_characters).rstrip()]
        if len(done.text) > self.max_characters:
            lines.append(f"[The whole output is in {done.output_file}]")
        if done.over_limit:
            lines.append(f"[{done.over_limit}]")
        elif done.stopped_by:
            lines.append(f"[{_STOPS[done.stopped_by].format(limit=format_duration(seconds))}]")
        elif done.exit_code:
            lines.append(f"[exit code {done.exit_code}]")
        return "\n".join(filter(None, lines)) or "[no output]"

    async def read_file(self, path: str, first_line: int = 1) -> str:
        limit = 2 * self.max_characters
        command = f"tail -n +{max(first_line, 1)} <{shlex.quote(path)}"
        done = await self._on_file(command)
        if b"\0" in done.stdout[:limit]:
            raise ToolFailure(f"{path} is not a text file.")
        if len(done.text) <= limit:
            return done.text or "[empty]"
        shown = done.text[:limit].rpartition("\n")[0] or done.text[:limit]
        next_line = max(first_line, 1) + shown.count("\n") + 1
        return f"{shown}\n[There is more: read on with first_line={next_line}]"

    async def write_file(self, path: str, content: str) -> str:
        await self._write(path, content.encode(errors="replace"))
        return f"Wrote {path}."

    async def edit_file(self, path: str, old: str, new: str) -> str:
        done = await self._on_file(f"cat <{shlex.quote(path)}")
        if not done.is_whole:
            raise ToolFailure(f"{path} is too large to edit this way; use bash.")
        found, wanted = old.encode(errors="replace"), new.encode(errors="replace")
        if b"\r\n" in done.stdout and b"\r" not in found + wanted:
            found, wanted = found.replace(b"\n", b"\r\n"), wanted.replace(b"\n", b"\r\n")
        if (count := done.stdout.count(found)) != 1:
            raise ToolFailure(f"`old` must be in {path} exactly once, but is there {count} times.")
        await self._write(path, done.stdout.replace(found, wanted))
        return f"Edited {path}."

    async def measure(self) -> str:
        try:
            async with self.allocation.alone(), self._noting_faults():
                await self.series.refresh()
                await self.series.extend_to(len(self.series.repeats) + 1, self.measure_seconds)
        except MeasurementFailed as failed:
            return f"The measurement failed. {failed.cause}"
        values = json.dumps(self.series.repeats[-1].values, ensure_ascii=False)
        return f"{cut_middle(values, self.max_characters)}\n{self.series.left_out()}".strip()

    def finish(self, summary: str) -> str:
        self.summary = summary
        return "Finished."

    async def _write(self, path: str, content: bytes) -> None:
        folder = shlex.quote(path.rpartition("/")[0] or ".")
        await self._on_file(f"mkdir -p -- {folder} && cat >{shlex.quote(path)}", content)

    async def _on_file(self, command: str, stdin: bytes = b"") -> Completed:
        done = await self._run(command, FILE_SECONDS, stdin)
        if done.over_limit:
            raise ToolFailure(done.over_limit)
        if done.exit_code != 0:
            complaint = last_lines(done.text, 1).partition("line 1: ")
            raise ToolFailure(complaint[2] or complaint[0] or "That is not a plain file.")
        return done

    async def _run(self, command: str, seconds: float, stdin: bytes = b"") -> Completed:
        async with self.allocation.turn, self._noting_faults():
            return await self.sandbox.run(command, seconds, stdin=stdin)

    @asynccontextmanager
    async def _noting_faults(self) -> AsyncIterator[None]:
        try:
            yield
        except (SandboxError, OSError) as fault:
            self._broken = fault
            raise ToolFailure(str(fault)) from None


@asynccontextmanager
async def local_workbench(
    settings: Settings,
    folder: ExperimentFolder | None,
    work: Path,
    workspace: Path,
    say: Callable[[str], None],
) -> AsyncIterator[Workbench]:
    """Opens a workbench outside any run. An empty `work` gets the experiment's starting files."""
    settings = admission.permit(settings, policies_in_force(), "local", "here")
    data = folder.part("data", settings) if folder else None
    inputs = gather_inputs(folder, settings) if folder else None
    admitted, private = AdmittedData.of(data, settings), inputs.private if inputs else []
    tell_what_is_left_out(private, admitted, folder.path if folder else workspace, say)
    hidden = [*hidden_paths(folder, settings, workspace), *private, *admitted.private]
    plan = SandboxPlan(settings, data, hidden, admitted.folder.links)
    await plan.resolve(workspace, say)
    experiment = folder.experiment if folder else Experiment(text="")
    with open_allocation(plan, [], user_cache() / "scratch", Identity(0)) as allocation:
        scratch = allocation.scratch
        given = PathManager(scratch / "given")
        if inputs:
            inputs.store(given)
        start = folders.walk_if_there(given.start)
        work.mkdir(parents=True, exist_ok=True)
        if not any(work.iterdir()):
            folders.copy(start, given.start, work)
        protected = ProtectedFiles(experiment, Secrets(settings.files.not_secret))
        runner = MeasurementRunner(
            allocation, experiment, given.evaluator, "", [], settings.files.max_size, protected
        )
        outputs = Outputs(experiment, (entry.path for entry in start))
        parent = Snapshot.of(given.start, outputs)
        async with allocation.sandbox(work, [], {}) as sandbox:
            yield Workbench(
                allocation=allocation,
                sandbox=sandbox,
                series=MeasurementSeries(
                    runner, work, outputs, scratch / "kept", parent, parent.hashes
                ),
                command_seconds=settings.agent.command_timeout,
                measure_seconds=settings.measure.timeout or settings.agent.command_timeout,
                max_characters=MAX_RESULT_CHARACTERS,
            )
