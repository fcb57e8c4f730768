"""Tells a node's sources from its outputs, which are neither inherited nor measured."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from ari_hpc.checkpoint.folders import Entry
from ari_hpc.domain.report import ArtifactRole
from ari_hpc.filetypes import is_compiled
from ari_hpc.settings.experiment import Experiment
from ari_hpc.text import encodable

RESULTS_FILE = "results.json"

_WEIGHTS = ".pt .pth .ckpt .safetensors .onnx .gguf .h5"
_OBJECTS = ".o .obj .a .so .pyc .class"
_LOGS = ".log .out .err"
_DEFAULT_SUFFIXES = frozenset(f"{_WEIGHTS} {_OBJECTS} {_LOGS}".split())
_DEFAULT_FOLDERS = frozenset({"build", "_build", "target", "CMakeFiles", "logs"})
_ROLES: dict[ArtifactRole, str] = {
    "data_output": ".json .jsonl .csv .tsv .npy .npz .parquet .nc .hdf5 .dat .txt",
    "log": _LOGS,
    "binary": f"{_WEIGHTS} {_OBJECTS}",
    "figure": ".png .jpg .jpeg .svg .pdf .eps",
}
_ROLE_OF = {suffix: role for role, suffixes in _ROLES.items() for suffix in suffixes.split()}


def role_of(entry: Entry) -> ArtifactRole:
    suffix = PurePosixPath(entry.path).suffix.lower()
    return _ROLE_OF.get(suffix, "binary" if entry.executable else "unknown")


def looks_built(folder: Path, entry: Entry) -> bool:
    """Says whether it is weights, an object file, a binary, a log or a build folder."""
    path = PurePosixPath(entry.path)
    if entry.kind == "folder":
        return path.name in _DEFAULT_FOLDERS
    return path.suffix in _DEFAULT_SUFFIXES or (entry.executable and is_compiled(folder / path))


class Outputs:
    def __init__(
        self, experiment: Experiment, given: Iterable[str], known: Iterable[str] = ()
    ) -> None:
        """`given` came with start/. `known` is what the commands have been seen to write."""
        patterns = experiment.outputs
        self._patterns = None if patterns is None else GitIgnoreSpec.from_lines(patterns)
        self._state = GitIgnoreSpec.from_lines(experiment.state)
        self._given = set(given)
        self._results = RESULTS_FILE if experiment.self_measured else None
        self.known = set(known)

    def is_given(self, path: str) -> bool:
        return path in self._given

    def is_state(self, path: str) -> bool:
        return path != self._results and self._state.match_file(path)

    def is_declared(self, entry: Entry) -> bool:
        """Says whether the experiment's `outputs` patterns match it."""
        if self._patterns is None or self.is_state(entry.path):
            return False
        return self._patterns.match_file(entry.path + ("/" if entry.kind == "folder" else ""))

    def among(self, folder: Path, entries: list[Entry]) -> set[str]:
        """Returns the outputs, which include a declared or build folder's content, except state."""
        outputs, whole_folders = set(), set()
        for entry in entries:
            if self.is_state(entry.path):
                continue
            if entry.path.rpartition("/")[0] in whole_folders or self._matches(folder, entry):
                whole_folders.add(entry.path)
                outputs.add(entry.path)
            elif entry.path == self._results or encodable(entry.path) in self.known:
                outputs.add(entry.path)
        return outputs

    def _matches(self, folder: Path, entry: Entry) -> bool:
        if self.is_given(entry.path):
            return False
        return looks_built(folder, entry) if self._patterns is None else self.is_declared(entry)
