"""Tells a node's sources from its outputs, which are neither inherited nor measured."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.report import ArtifactRole
from ari_hpc.settings.experiment import Experiment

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


class Outputs:
    def __init__(
        self, experiment: Experiment, start: Iterable[Entry], generated: Iterable[str] = ()
    ) -> None:
        """`generated` is what measuring the baseline left: a stale copy may pass for an answer."""
        patterns = experiment.outputs
        self._patterns = None if patterns is None else GitIgnoreSpec.from_lines(patterns)
        self._in_start = {entry.path for entry in start}
        self._always = set(generated) - self._in_start
        self._always |= {RESULTS_FILE} if experiment.self_measured else set()

    def split(self, folder: Path, entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
        """Sources and outputs. What is in an output folder is an output."""
        outputs: dict[str, Entry] = {}
        for entry in entries:
            if entry.path.rpartition("/")[0] in outputs or self._is_output(folder, entry):
                outputs[entry.path] = entry
        return [entry for entry in entries if entry.path not in outputs], list(outputs.values())

    def _is_output(self, folder: Path, entry: Entry) -> bool:
        if entry.path in self._always:
            return True
        if self._patterns is not None:
            return self._patterns.match_file(entry.path + "/" * (entry.kind == "folder"))
        if entry.path in self._in_start:
            return False
        path = PurePosixPath(entry.path)
        if entry.kind == "folder":
            return path.name in _DEFAULT_FOLDERS
        return path.suffix in _DEFAULT_SUFFIXES or (entry.executable and _is_program(folder / path))


def _is_program(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"
