"""One measurement: the experiment's commands, in fresh sandboxes, on a copy of the sources."""

import asyncio
import re
import signal
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.report import Failure, Repeat
from ari_hpc.harness.allocation import Allocation
from ari_hpc.harness.outputs import RESULTS_FILE
from ari_hpc.harness.readings import MeasurementFailed, check_constraints, read_values
from ari_hpc.harness.snapshot import Snapshot
from ari_hpc.sandbox.sandbox import Completed
from ari_hpc.sandbox.view import Mount, SandboxError
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.units import format_duration
from ari_hpc.text import last_lines

RUN_SCRIPT = "run.sh"
MAX_KEPT_FILES = 1000

_DRIVER_MISMATCH = re.compile(
    r"version `GLIBC_[\d.]+' not found \(required by /\.singularity\.d/libs/\S+"
    r"|CUDA driver version is insufficient|Driver/library version mismatch"
)
_KILLED = (128 + signal.SIGKILL, 128 + signal.SIGTERM)


@dataclass(frozen=True)
class _Trial:
    files: Snapshot
    work: Path  # a copy of its sources
    variables: dict[str, str]
    seconds: float  # for each stage
    keep: Path | None


@dataclass(frozen=True)
class Instrument:
    """Measures one node's files. The caller must have the allocation to itself."""

    allocation: Allocation
    experiment: Experiment
    evaluator: Path
    node_id: str
    ancestors: Sequence[Mount]
    max_bytes: float
    turns_of: str | None = None  # the run whose measurements take turns on this machine

    def can_measure(self, files: Snapshot) -> bool:
        if self.experiment.evaluate or self.experiment.run:
            return bool(files.hashes)
        return RUN_SCRIPT in files.hashes

    async def measure(
        self, files: Snapshot, seed: int, seconds: float, keep: Path | None = None
    ) -> Repeat:
        """What the candidate's own stage leaves behind is copied to `keep`."""
        turn = self.allocation.machine_turn(self.turns_of) if self.turns_of else nullcontext()
        async with turn, self.allocation.folder() as work:
            await asyncio.to_thread(folders.copy, files.sources, files.folder, work)
            variables = {"ARI_SEED": str(seed), "ARI_CURRENT_NODE_ID": self.node_id}
            trial = _Trial(files, work, variables, seconds, keep)
            if self.experiment.evaluate:
                text, took = await self._evaluate(trial)
                source = "The last line that `evaluate` printed"
            else:
                text, took = await self._run_own(trial)
                source = RESULTS_FILE
        values = read_values(text, source, self.experiment)
        check_constraints(values, self.experiment)
        return Repeat(seed=seed, seconds=took, values=values)

    async def _run_own(self, trial: _Trial) -> tuple[str, float]:
        if not self.experiment.run and RUN_SCRIPT not in trial.files.hashes:
            raise MeasurementFailed("measurement", f"There is no {RUN_SCRIPT} to measure.")
        command = self.experiment.run or f'"${{BASH:-sh}}" {RUN_SCRIPT}'
        name = self.experiment.run or RUN_SCRIPT
        done = await self._stage(trial, command, name, self.ancestors)
        left = await asyncio.to_thread(self._survey, trial)
        results = next((entry for entry in left if entry.path == RESULTS_FILE), None)
        if results is None or results.kind != "file" or results.size > 16 * 1024**2:
            cause = f"`{name}` wrote no {RESULTS_FILE} (a plain file of at most 16 MB)."
            raise MeasurementFailed("measurement", cause)
        return (trial.work / RESULTS_FILE).read_text("utf-8-sig", errors="replace"), done.seconds

    async def _evaluate(self, trial: _Trial) -> tuple[str, float]:
        run, evaluate = self.experiment.run, self.experiment.evaluate or ""
        took, left = 0.0, trial.files.sources
        if run:
            # No ancestors here: their answers could be passed off as computed.
            took = (await self._stage(trial, run, run, [])).seconds
            trial.variables["ARI_RUN_SECONDS"] = f"{took:.6f}"
            left = await asyncio.to_thread(self._survey, trial)
        _refuse_links_to_evaluator(trial.work, left)
        mounts = [Mount(self.evaluator, "/evaluator")] if self.evaluator.is_dir() else []
        done = await self._stage(trial, evaluate, evaluate, mounts)
        last_line = done.stdout.strip().rpartition(b"\n")[2]
        return last_line.decode(errors="replace"), took + done.seconds

    async def _stage(
        self, trial: _Trial, command: str, name: str, mounts: Sequence[Mount]
    ) -> Completed:
        async with self.allocation.sandbox(trial.work, mounts, trial.variables) as sandbox:
            done = await sandbox.run(command, trial.seconds, merge_output=False)
        if done.exit_code == 0:
            return done
        if self.allocation.view.gpus and (mismatch := _DRIVER_MISMATCH.search(done.text)):
            fix = "Choose an image that suits the machine's GPU driver, or `host`."
            raise SandboxError(f"The GPU's libraries do not work in this image: {mismatch[0]}", fix)
        if done.stopped_by == "killed" or done.exit_code in _KILLED:
            # If it is Slurm that ends the task, this process's own signal is about to arrive.
            await asyncio.sleep(1)
        raise _failure(done, name, trial.seconds)

    def _survey(self, trial: _Trial) -> list[Entry]:
        """All that is there after the candidate's stage."""
        folders.reclaim(trial.work)
        try:
            entries = folders.walk(trial.work, self.max_bytes, skip=lambda _: False)
        except folders.TooLarge as excess:
            raise MeasurementFailed("files", f"Measuring left {excess}.") from None
        if trial.keep:
            new = [entry for entry in entries if _is_new(entry, trial.files, trial.work)]
            new.sort(key=lambda entry: entry.path.count("/"))
            folders.copy(new[:MAX_KEPT_FILES], trial.work, trial.keep)
        return entries


def _is_new(entry: Entry, files: Snapshot, work: Path) -> bool:
    if entry.kind != "file" or not folders.CACHES.isdisjoint(entry.path.split("/")):
        return False
    if entry.path not in files.hashes:
        return True
    copied, original = (work / entry.path).lstat(), (files.folder / entry.path).lstat()
    return copied.st_mtime_ns != original.st_mtime_ns


def _failure(done: Completed, name: str, seconds: float) -> MeasurementFailed:
    if done.stopped_by == "output":
        return MeasurementFailed("measurement", f"`{name}` was stopped for printing without end.")
    failure: Failure
    if done.stopped_by == "time":
        failure, what = "timeout", f"ran out of time, after {format_duration(round(seconds, 1))}"
    elif done.stopped_by or done.exit_code == 128 + signal.SIGKILL:
        failure, what = "memory", "was killed, most likely for running out of memory"
    else:
        failure, what = "measurement", f"exited with code {done.exit_code}"
    tail = last_lines((done.stderr or done.stdout).decode(errors="replace"))
    return MeasurementFailed(failure, f"`{name}` {what}.\n{tail}".strip())


def _refuse_links_to_evaluator(work: Path, entries: list[Entry]) -> None:
    """An `answers.txt` that is a link to the reference answers would earn a perfect score."""
    for entry in entries:
        if entry.kind == "link" and _may_reach_evaluator(
            entry.path, (work / entry.path).readlink()
        ):
            cause = f"{entry.path} is a link that could lead to the evaluator's files."
            raise MeasurementFailed("disqualified", cause)


def _may_reach_evaluator(path: str, target: Path) -> bool:
    ups = target.parts.count("..")
    if target.is_absolute():
        return bool(ups) or target.parts[1:2] in ((), ("evaluator",), ("proc",), ("dev",))
    return ups > path.count("/") or ".." in target.parts[ups:]
