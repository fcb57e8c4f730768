"""Makes a new checkpoint, with the experiment as it is at this moment."""

import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from pathlib import Path

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.errors import BadInput
from ari_hpc.settings.experiment_folder import ExperimentFolder
from ari_hpc.settings.schema import Settings

BYTES_PER_NODE = 100_000  # a report, a trace and a small change
INODES_PER_NODE = 8
MAX_LINKS_DEEP = 8

_LEFT_BEHIND = folders.CACHES | {".env", ".venv"}


@dataclass(frozen=True)
class Piece:
    """An entry of start/ or evaluator/ to be, and the file that it will be a copy of."""

    entry: Entry
    source: Path


@dataclass(frozen=True)
class Inputs:
    file: Path
    name: str
    start: list[Piece]
    evaluator: list[Piece]
    bibliography: Path | None

    def store(self, paths: PathManager) -> None:
        for target, pieces in ((paths.start, self.start), (paths.evaluator, self.evaluator)):
            folders.store_from({piece.entry: piece.source for piece in pieces}, target)


def gather_inputs(folder: ExperimentFolder, settings: Settings) -> Inputs:
    def pieces_of(name: str) -> list[Piece]:
        part = folder.part(name, settings)
        return list(_pieces(folder, settings, part, "", 0)) if part else []

    start = {piece.entry.path: piece for piece in pieces_of("start")}
    for file in folder.provided_files(settings):
        real = file.resolve()
        if real == folder.path / "start" or real.is_relative_to(folder.path / "data"):
            continue  # the sandbox has these already
        for piece in _piece_and_content(folder, settings, real, file.name, 0):
            if start.setdefault(piece.entry.path, piece).source != piece.source:
                raise BadInput(
                    f"Two of the experiment's files would both be /work/{piece.entry.path}.",
                    "Rename one of them.",
                )
    return Inputs(
        folder.file,
        folder.name,
        list(start.values()),
        pieces_of("evaluator"),
        folder.bibliography(settings),
    )


def _pieces(
    folder: ExperimentFolder, settings: Settings, root: Path, prefix: str, links: int
) -> Iterator[Piece]:
    """A link within `root` stays a link; one that leaves it becomes a copy of its target."""
    try:
        entries = folders.walk(root, settings.files.max_size, _LEFT_BEHIND.__contains__)
    except folders.TooLarge as excess:
        raise BadInput(
            f"{root} holds {excess}.", "Move what nodes only read to data/, which is never copied."
        ) from None
    for entry in entries:
        source = root / entry.path
        if entry.kind == "link" and not _stays_within(source, root):
            if links >= MAX_LINKS_DEEP or not source.exists():
                raise BadInput(f"The link {source} leads nowhere, or in a circle.", "Remove it.")
            real = folder.admit(source, settings)
            yield from _piece_and_content(folder, settings, real, prefix + entry.path, links + 1)
        else:
            yield Piece(replace(entry, path=prefix + entry.path), source)


def _piece_and_content(
    folder: ExperimentFolder, settings: Settings, real: Path, path: str, links: int
) -> Iterator[Piece]:
    if real.name in _LEFT_BEHIND:
        return
    if real.is_dir():
        yield Piece(Entry(path, "folder"), real)
        yield from _pieces(folder, settings, real, f"{path}/", links)
    elif real.is_file():
        yield Piece(Entry(path, "file", real.stat().st_size, os.access(real, os.X_OK)), real)


def _stays_within(link: Path, root: Path) -> bool:
    return not link.readlink().is_absolute() and Path(os.path.realpath(link)).is_relative_to(root)


def create_checkpoint(workspace: Path, inputs: Inputs, record: RunRecord) -> PathManager:
    parent = PathManager.checkpoints(workspace)
    parent.mkdir(parents=True, exist_ok=True)
    _check_room(parent, inputs, record.settings)
    # It gets its name only when it is whole.
    with tempfile.TemporaryDirectory(dir=parent, prefix=".") as building:
        draft = PathManager(Path(building, "checkpoint"))
        draft.make_folders()
        draft.experiment.write_bytes(inputs.file.read_bytes())
        inputs.store(draft)
        if inputs.bibliography:
            draft.bibliography.write_bytes(inputs.bibliography.read_bytes())
        atomic.write_model(draft.run_record, record)
        return _name(draft.root, parent, inputs.name)


def _name(draft: Path, parent: Path, name: str) -> PathManager:
    slug = re.sub(r"[\W_]+", "-", name.lower())[:40].strip("-") or "run"
    stem = f"{datetime.now():%Y%m%d%H%M%S}_{slug}"
    for number in count(1):
        root = parent / (stem if number == 1 else f"{stem}-{number}")
        try:
            return PathManager(draft.rename(root).resolve())  # as `find_run` will name it
        except OSError:
            if not root.exists():
                raise
    raise AssertionError


def _check_room(parent: Path, inputs: Inputs, settings: Settings) -> None:
    entries = [piece.entry for piece in (*inputs.start, *inputs.evaluator)]
    nodes = settings.bfts.max_total_nodes
    size = sum(entry.size for entry in entries) + nodes * BYTES_PER_NODE
    inodes = len(entries) + nodes * (INODES_PER_NODE + sum(e.kind != "file" for e in entries))
    disk = os.statvfs(parent)
    if size > disk.f_bavail * disk.f_frsize or (disk.f_files > 0 and inodes > disk.f_favail):
        raise BadInput(
            f"{parent} has no room for this run: {size / 1024**2:,.0f} MB in {inodes:,} files.",
            "Free some, or choose another `--workspace`.",
        )
