"""Finds the files that pass for sources, but that the experiment's commands write.

A left-over answer, a built program or a warm cache would be measured in place of the work that
makes it. So the commands are run without a doubtful file, and it is an output if it comes back.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.filetypes import is_code, is_settings_name
from ari_hpc.harness.measure import MeasurementRunner, Trial
from ari_hpc.harness.outputs import Outputs, looks_built
from ari_hpc.harness.snapshot import Snapshot
from ari_hpc.search.decisions import MEASURE_TIME_FACTOR, MIN_MEASURE_SECONDS
from ari_hpc.text import listing

PROBED_ONE_BY_ONE = 8  # more suspects than this are probed in groups, by their suffix
MOST_PROBES = 64
LEAST_SECONDS = 30  # for all probes; one that has begun runs on
TIME_FACTOR = 2  # or this many times as long as the commands take
LEAST_SECONDS_WITHOUT_CODE = 10
LARGEST_SCRIPT = 1024**2


@dataclass
class Prober:
    """Probes one version of a node's files, over all of its repeats."""

    runner: MeasurementRunner
    files: Snapshot  # without the outputs found so far
    outputs: Outputs
    baseline: Mapping[str, str] | None  # the hashes of the root's sources; None for the root
    found: set[str] = field(default_factory=set)  # all that the commands write
    fixed_inputs: set[str] = field(default_factory=set)
    _asked: set[str] = field(default_factory=set)
    _probes: int = 0
    _seconds: float = 0

    async def measure(self, seed: int, limit: float, keep: Path | None) -> Trial:
        """Returns a trial that did not start from any of its own outputs."""
        is_first = self.baseline is None and seed == 1
        if is_first and (declared := self._declared()):
            bare = await self.runner.run_trial(self.files.without(declared), seed, limit)
            self._take_out(self._remade(bare) if bare.values else set())
        while True:
            if keep:
                await asyncio.to_thread(folders.remove, keep)
            trial = await self.runner.run_trial(self.files, seed, limit, keep)
            self.found |= {path for path in trial.created if not self.outputs.is_state(path)}
            stale = self._rewritten(trial) or await self._probe_suspects(trial)
            if is_first and not stale:
                stale = await self._needless_declared(trial)
            self._take_out(stale)
            if not stale or (trial.failure and trial.failure.failure == "timeout"):
                self._note_fixed_inputs(trial)
                return trial

    def _declared(self) -> set[str]:
        """Returns the files from start/ that the experiment's `outputs` patterns match."""
        return {entry.path for entry in self.files.sources if self.outputs.is_declared(entry)}

    async def _needless_declared(self, trial: Trial) -> set[str]:
        """Returns the declared outputs that the baseline neither reads nor depends on."""
        declared = self._declared()
        needed = declared & trial.read if trial.values else set()
        unread = (declared - needed) & self.files.hashes.keys()
        if not unread:
            return set()
        lean = self.files.marking_as_outputs(declared - needed)
        probe = await self.runner.run_trial(lean, trial.seed, trial.limit)
        if probe.values and trial.values not in (None, probe.values):
            # A result that differs from run to run anyway says nothing about these files.
            again = await self.runner.run_trial(lean, trial.seed, trial.limit)
            return declared - needed if again.values != probe.values else set()
        return declared - needed if probe.values else set()

    def _rewritten(self, trial: Trial) -> set[str]:
        """Returns the lineage's data files that the commands overwrote. They need no probe."""
        baseline = self.baseline
        if baseline is None:
            return set()
        rewritten = trial.altered | {path for path in trial.written if path not in baseline}
        return {path for path in rewritten if self._is_own_data(path)}

    def _note_fixed_inputs(self, trial: Trial) -> None:
        """Notes the files that a node could warm up, so that each gets the baseline's copy."""
        if self.baseline is None:
            self.fixed_inputs |= self._declared() & self.files.hashes.keys()
            self.fixed_inputs |= set(filter(self._is_input, trial.altered))
            self.fixed_inputs |= set(filter(self.runner.protected.is_protected, trial.removed))

    async def _probe_suspects(self, trial: Trial) -> set[str]:
        """Returns the first outputs that it finds, since the rest may look different then."""
        if trial.values is None:
            return set()
        doubtful = self._doubtful(trial)
        suspects = self._suspects(doubtful, trial)
        needed: list[str] = []
        waiting = _groups(suspects)
        while waiting and self._has_time(trial):
            group = waiting.pop(0)
            probe = await self._probe(group, trial)
            if stale := self._came_back(group, probe, trial):
                return stale
            if _works_as(probe, trial) or self._is_code(group[0]):
                self._asked.update(group)
            elif len(group) > 1:
                waiting[:0] = [group[: len(group) // 2], group[len(group) // 2 :]]
            else:
                self._asked.update(group)
                needed += group
        for wider in self._wider_groups(needed, doubtful):
            if self._has_time(trial):
                probe = await self._probe(wider, trial)
                if _works_as(probe, trial) and (stale := self._came_back(wider, probe, trial)):
                    return stale
        return set()

    def _doubtful(self, trial: Trial) -> list[Entry]:
        """Returns possible outputs, with links and empty folders, which can serve as stamps."""
        filled = {entry.path.rpartition("/")[0] for entry in self.files.sources}
        leaves = (entry for entry in self.files.sources if entry.path not in filled)
        files = [entry for entry in leaves if not self.outputs.is_state(entry.path)]
        files = [e for e in files if e.path in trial.written or not self._is_given_settings(e.path)]
        baseline, hashes = self.baseline, self.files.hashes
        if baseline is None:
            return files
        differing = {path for path, sha in hashes.items() if baseline.get(path) != sha}
        has_new_code = any(map(self._is_code, differing))

        def is_doubtful(entry: Entry) -> bool:
            if entry.kind == "folder":
                return not self.outputs.is_given(entry.path)
            if entry.path not in baseline or entry.path in trial.written:
                return True
            # The baseline's probes have cleared the others, for as long as the code is the same.
            if not has_new_code:
                return False
            if entry.path in differing:
                return not self._is_code(entry.path)
            return looks_built(self.files.folder, entry) or self.outputs.is_declared(entry)

        return [*filter(is_doubtful, files)]

    def _suspects(self, doubtful: list[Entry], trial: Trial) -> list[str]:
        """Returns the doubtful files that the commands used, the likeliest outputs first."""
        fresh = [entry for entry in doubtful if entry.path not in self._asked]
        used = trial.read | trial.touched
        unused = [e for e in fresh if e.path not in used and not self._is_code(e.path)]
        # A stamp file is never read: a command only checks that it exists.
        named = self._words_in_code(trial) if unused else set()
        empty = {entry.path for entry in unused if entry.kind == "file" and not entry.size}
        stamps = [e for e in unused if e.path in empty or PurePosixPath(e.path).name in named]

        def likelihood(entry: Entry) -> tuple[bool, bool, bool, int]:
            return (
                entry.path in trial.written,
                looks_built(self.files.folder, entry),
                not self._is_code(entry.path),
                (self.files.folder / entry.path).lstat().st_mtime_ns,
            )

        suspects = [*(entry for entry in fresh if entry.path in used), *stamps]
        return [entry.path for entry in sorted(suspects, key=likelihood, reverse=True)]

    def _words_in_code(self, trial: Trial) -> set[str]:
        scripts = (
            e for e in self.files.sources if e.path in trial.read and e.size < LARGEST_SCRIPT
        )
        texts = [
            (self.files.folder / entry.path).read_text(errors="replace")
            for entry in scripts
            if self._is_code(entry.path)
        ]
        experiment = self.runner.experiment
        commands = experiment.run or "", experiment.evaluate or ""
        return set(re.findall(r"[\w.+-]+", " ".join([*commands, *texts])))

    def _wider_groups(self, needed: list[str], doubtful: list[Entry]) -> Iterator[list[str]]:
        """Yields wider groups: a cache seems needed while its folder or a stamp says it is full."""
        data = [entry.path for entry in doubtful if not self._is_code(entry.path)]
        for folder in dict.fromkeys(path.rpartition("/")[0] for path in needed if "/" in path):
            if {path for path in self.files.hashes if path.startswith(f"{folder}/")} <= {*data}:
                yield [folder]
        if needed and len(data) > 1:
            yield data

    async def _probe(self, paths: list[str], trial: Trial) -> Trial:
        """Runs without `paths`. Missing code fails at once or hangs; a missing cache is slow."""
        if self._is_code(paths[0]):
            limit = max(LEAST_SECONDS_WITHOUT_CODE, 3 * trial.seconds)
        elif self.baseline is None:  # its own limit is not yet sized from a measurement
            limit = max(MIN_MEASURE_SECONDS, MEASURE_TIME_FACTOR * trial.seconds)
        else:
            limit = trial.limit
        files = self.files.without(paths)
        probe = await self.runner.run_trial(files, trial.seed, min(limit, trial.limit))
        self._probes += 1
        self._seconds += probe.seconds
        return probe

    def _came_back(self, paths: list[str], probe: Trial, trial: Trial) -> set[str]:
        """Returns the outputs found. Code and baseline files count only if the probe worked."""
        own = {path for path in paths if self._is_own_data(path)}
        if own and probe.failure and probe.failure.failure == "timeout":
            # It never got as far as writing them, but it does their work when they are absent.
            probe.failure.cause += f"\nThat was without {listing(own)}, which may be a cache."
            trial.failure = probe.failure
            return own
        back = self._remade(probe)
        return back if _works_as(probe, trial) else back & own

    def _remade(self, probe: Trial) -> set[str]:
        """Returns the removed files that came back, except any that only came back emptied."""
        gone = {entry.path: entry for entry in {*self.files.sources} - {*probe.files.sources}}
        made = probe.created.items()
        return {path for path, new in made if path in gone and (new.size or not gone[path].size)}

    def _has_time(self, trial: Trial) -> bool:
        seconds = max(LEAST_SECONDS, TIME_FACTOR * trial.seconds)
        return self._probes < MOST_PROBES and self._seconds < seconds

    def _take_out(self, paths: set[str]) -> None:
        """Reclassifies `paths` as outputs. A folder goes only if nothing else is left in it."""
        self.found |= paths
        self.fixed_inputs -= paths
        self.files = self.files.marking_as_outputs(paths)

    def _is_given_settings(self, path: str) -> bool:
        """Spots a settings file of start/. Many programs write their defaults if it is gone."""
        return self.outputs.is_given(path) and is_settings_name(path)

    def _is_input(self, path: str) -> bool:
        """Code that the commands reformat is still the node's to change, unless it is protected."""
        is_editable_code = self._is_code(path) and not self.runner.protected.is_protected(path)
        return not (self.outputs.is_state(path) or is_editable_code)

    def _is_own_data(self, path: str) -> bool:
        if self.baseline is None or self.outputs.is_state(path) or path not in self.files.hashes:
            return False
        return self.baseline.get(path) != self.files.hashes[path] and not self._is_code(path)

    def _is_code(self, path: str) -> bool:
        return is_code(self.files.folder / path)


def _works_as(probe: Trial, trial: Trial) -> bool:
    return probe.values is not None and (probe.failure is None or trial.failure is not None)


def _groups(suspects: Iterable[str]) -> list[list[str]]:
    paths = list(suspects)
    if len(paths) <= PROBED_ONE_BY_ONE:
        return [[path] for path in paths]
    alone = PROBED_ONE_BY_ONE // 2
    by_suffix = defaultdict(list)
    for path in paths[alone:]:
        by_suffix[PurePosixPath(path).suffix].append(path)
    return [*([path] for path in paths[:alone]), *by_suffix.values()]
