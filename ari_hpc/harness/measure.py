"""One measurement: the experiment's commands, in fresh sandboxes, on a copy of the sources."""

import asyncio
import json
import re
import signal
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.domain.report import Failure, Repeat, Value
from ari_hpc.filetypes import is_code, is_compiled
from ari_hpc.harness.allocation import Allocation
from ari_hpc.harness.file_use import FileWatch, notes_reads
from ari_hpc.harness.outputs import RESULTS_FILE
from ari_hpc.harness.readings import (
    MeasurementFailed,
    check_constraints,
    read_values,
    redact_evaluator_source,
)
from ari_hpc.harness.snapshot import ProtectedFiles, Snapshot
from ari_hpc.sandbox.sandbox import Completed
from ari_hpc.sandbox.view import Mount, SandboxError
from ari_hpc.search.node import ROOT
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.fields import format_duration
from ari_hpc.text import last_lines, listing

RUN_SCRIPT = "run.sh"

_DRIVER_MISMATCH = re.compile(
    r"version `GLIBC_[\d.]+' not found \(required by /\.singularity\.d/libs/\S+"
    r"|CUDA driver version is insufficient|Driver/library version mismatch"
)
_KILLED = (128 + signal.SIGKILL, 128 + signal.SIGTERM)


@dataclass
class Trial:
    """What came of running the commands once, and what they did with the files."""

    files: Snapshot
    seed: int
    limit: float  # in seconds, for each stage
    keep: Path | None
    seconds: float = 0
    values: dict[str, Value] | None = None  # set even if they break a constraint
    failure: MeasurementFailed | None = None
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    touched: set[str] = field(default_factory=set)  # written, removed, or given another mode
    altered: set[str] = field(default_factory=set)  # left with other content
    removed: set[str] = field(default_factory=set)
    created: dict[str, Entry] = field(default_factory=dict)
    in_process: bool = False  # the evaluator loaded the candidate's code

    @property
    def changed(self) -> set[str]:
        return self.altered | self.removed

    def repeat(self) -> Repeat:
        if self.failure or self.values is None:
            raise self.failure or AssertionError("it has not run")
        return Repeat(seed=self.seed, seconds=self.seconds, values=self.values)


@dataclass(frozen=True)
class MeasurementRunner:
    """Measures one node's files. The caller must have the allocation to itself."""

    allocation: Allocation
    experiment: Experiment
    evaluator: Path
    node_id: str
    ancestors: Sequence[Mount]
    max_bytes: float
    protected: ProtectedFiles
    lock_name: str | None = None  # the run whose measurements take turns on this machine

    def can_measure(self, files: Snapshot) -> bool:
        if self.experiment.evaluate or self.experiment.run:
            return bool(files.hashes)
        return RUN_SCRIPT in files.hashes

    async def measure(self, files: Snapshot, seed: int, seconds: float) -> Repeat:
        return (await self.run_trial(files, seed, seconds)).repeat()

    async def run_trial(
        self, files: Snapshot, seed: int, seconds: float, keep: Path | None = None
    ) -> Trial:
        """Runs the commands once. What the candidate's stage writes is copied to `keep`."""
        trial = Trial(files, seed, seconds, keep)
        turn = self.allocation.machine_turn(self.lock_name) if self.lock_name else nullcontext()
        try:
            async with turn, self.allocation.folder() as work:
                await asyncio.to_thread(folders.copy, files.sources, files.folder, work)
                stages = _Commands(self, trial, work, files.sources)
                trial.values = await (
                    stages.evaluate() if self.experiment.evaluate else stages.run_own()
                )
            check_constraints(trial.values, self.experiment)
        except MeasurementFailed as failure:
            trial.failure = failure
        return trial


@dataclass
class _Commands:
    runner: MeasurementRunner
    trial: Trial
    work: Path
    entries: list[Entry]  # what is in `work`
    variables: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.experiment, self.allocation = self.runner.experiment, self.runner.allocation
        self.variables["ARI_SEED"] = str(self.trial.seed)
        self.variables["ARI_CURRENT_NODE_ID"] = self.runner.node_id
        # Ranks on other machines read files without this one hearing of it.
        self.sees_reads = not self.allocation.spanning and notes_reads(self.allocation.scratch)

    async def run_own(self) -> dict[str, Value]:
        name = self.experiment.run or RUN_SCRIPT
        if not self.experiment.run and RUN_SCRIPT not in self.trial.files.hashes:
            raise MeasurementFailed("measurement", f"There is no {RUN_SCRIPT} to measure.")
        command = self.experiment.run or f'"${{BASH:-sh}}" {RUN_SCRIPT}'
        await self._run_candidate(command, name, self.runner.ancestors)
        results = self.trial.created.get(RESULTS_FILE)
        if results is None or results.kind != "file" or results.size > 16 * 1024**2:
            cause = f"`{name}` wrote no {RESULTS_FILE} (a plain file of at most 16 MB)."
            raise MeasurementFailed("measurement", cause)
        text = (self.work / RESULTS_FILE).read_text("utf-8-sig", errors="replace")
        return read_values(text, RESULTS_FILE, self.experiment)

    async def evaluate(self) -> dict[str, Value]:
        run, evaluator = self.experiment.run, self.runner.evaluator
        if run:
            # No ancestors here: their answers could be passed off as computed.
            await self._run_candidate(run, run, [])
            self.variables["ARI_RUN_SECONDS"] = f"{self.trial.seconds:.6f}"
        _refuse_links_to_evaluator(self.work, self.entries)
        mounts = [Mount(evaluator, "/evaluator")] if evaluator.is_dir() else []
        done, read = await self._stage(self.experiment.evaluate or "", mounts)
        if self.sees_reads or not run:
            self.trial.in_process = await asyncio.to_thread(self._has_code, read)
        if done.exit_code != 0:
            said = await asyncio.to_thread(self._without_source, _error_output(done))
            raise await self._failure(done, "`evaluate`", said)
        self._refuse_changed_rules()
        return self._read_result(done.stdout.decode(errors="replace").strip())

    async def _run_candidate(self, command: str, name: str, mounts: Sequence[Mount]) -> None:
        done, _ = await self._stage(command, mounts)
        if done.exit_code != 0:
            raise await self._failure(done, f"`{name}`", _error_output(done))
        self._refuse_changed_rules()
        if keep := self.trial.keep:
            made = self.trial.created.keys() | self.trial.written
            kept = [e for e in self.entries if e.kind == "file" and e.path in made]
            await asyncio.to_thread(folders.copy, kept, self.work, keep)

    async def _stage(self, command: str, mounts: Sequence[Mount]) -> tuple[Completed, set[str]]:
        """Runs a command in a fresh sandbox, and returns its result and the files it read."""
        watch = await asyncio.to_thread(FileWatch, self.work, self.entries)
        async with self.allocation.sandbox(self.work, mounts, self.variables) as sandbox:
            done = await sandbox.run(command, self.trial.limit, merge_output=False)
        self.trial.seconds += done.seconds
        return done, await asyncio.to_thread(self._record_file_use, watch)

    def _record_file_use(self, watch: FileWatch) -> set[str]:
        trial, before = self.trial, self.entries
        folders.restore_permissions(self.work)
        try:
            self.entries = folders.walk(self.work, self.runner.max_bytes, skip=lambda _: False)
        except folders.TooLarge as excess:
            raise MeasurementFailed("files", f"Measuring left {excess}.") from None
        read, written, touched = watch.file_use(self.entries)
        if not self.sees_reads:
            read = {entry.path for entry in before if entry.kind == "file"}
        sources = {entry.path for entry in trial.files.sources}
        trial.read |= read & sources
        trial.written |= written & sources
        trial.touched |= touched & sources
        trial.removed |= trial.files.hashes.keys() - {entry.path for entry in self.entries}
        for entry in self.entries:
            if entry.path not in sources:
                if folders.CACHES.isdisjoint(entry.path.split("/")):
                    trial.created[entry.path] = entry
            elif (entry.path in touched or entry.kind == "link") and self._is_altered(entry):
                trial.altered.add(entry.path)
        return read

    def _is_altered(self, entry: Entry) -> bool:
        before = self.trial.files.hashes.get(entry.path)
        return entry.kind == "folder" or folders.sha256(self.work, entry) != before

    def _has_code(self, paths: set[str]) -> bool:
        return any(is_code(self.work / path) or is_compiled(self.work / path) for path in paths)

    def _refuse_changed_rules(self) -> None:
        """Guards against code that rewrites a protected file just before that is used."""
        protected = self.runner.protected
        changed = sorted(
            filter(protected.is_protected, self.trial.changed - protected.fixed_inputs)
        )
        if changed and self.runner.node_id != ROOT:  # what the baseline does is the rule
            cause = f"It changed {listing(changed)} while it ran, which is protected."
            raise MeasurementFailed("disqualified", cause)

    def _read_result(self, output: str) -> dict[str, Value]:
        """Parses the last line. Candidate code in the evaluator could print a forged one."""
        metric, lines = self.experiment.metric, output.split("\n")
        if self.trial.in_process and sum(_is_result(line, metric) for line in lines) > 1:
            raise MeasurementFailed(
                "disqualified",
                "A second result line was printed. The evaluator loads the candidate's code, "
                "so only the evaluator may print a result, and only once.",
            )
        last = lines[-1] if _is_object(lines[-1]) else self._without_source(lines[-1])
        return read_values(last, "The last line that `evaluate` printed", self.experiment)

    def _without_source(self, output: str) -> str:
        command = self.experiment.evaluate or ""
        return redact_evaluator_source(output, self.runner.evaluator, command)

    async def _failure(self, done: Completed, name: str, said: str) -> MeasurementFailed:
        """Raises if the machine is at fault; otherwise returns the node's failure."""
        if self.allocation.view.gpus and (mismatch := _DRIVER_MISMATCH.search(done.text)):
            fix = "Choose an image that suits the machine's GPU driver, or `host`."
            raise SandboxError(f"The GPU's libraries do not work in this image: {mismatch[0]}", fix)
        if done.over_limit:
            return MeasurementFailed("memory", f"{name} was killed. {done.over_limit}")
        if done.stopped_by == "killed" or done.exit_code in _KILLED:
            # If it is Slurm that ends the task, this process's own signal is about to arrive.
            await asyncio.sleep(1)
        _require_room(self.allocation.scratch)
        return _failure(done, name, self.trial.limit, said)


def _error_output(done: Completed) -> str:
    return (done.stderr or done.stdout).decode(errors="replace")


def _failure(done: Completed, name: str, seconds: float, said: str) -> MeasurementFailed:
    if done.stopped_by == "output":
        return MeasurementFailed("measurement", f"{name} was stopped for printing without end.")
    failure: Failure
    if done.stopped_by == "time":
        failure, what = "timeout", f"ran out of time, after {format_duration(round(seconds, 1))}"
    elif done.stopped_by or done.exit_code == 128 + signal.SIGKILL:
        failure, what = "memory", "was killed, most likely for running out of memory"
    else:
        failure, what = "measurement", f"exited with code {done.exit_code}"
    return MeasurementFailed(failure, f"{name} {what}.\n{last_lines(said)}".strip())


def _require_room(folder: Path) -> None:
    """Raises if the disk is full, since a failure then says nothing about the node."""
    with atomic.naming_errors(folder / "file"), tempfile.TemporaryFile(dir=folder) as stream:
        stream.write(bytes(64 * 1024))


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _is_result(line: str, metric: str | None) -> bool:
    """Says whether a line is a result, even if junk in front has made it unreadable."""
    text = line[line.find("{") :].strip()
    if not _is_object(text):
        return bool(metric) and f'"{metric}":' in line
    return metric is None or any(f"{metric}.".startswith(f"{key}.") for key in json.loads(text))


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
