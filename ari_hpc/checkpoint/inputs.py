"""Gathers the files of an experiment that a checkpoint will hold, and says which it leaves out."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.paths import PathManager, is_checkpoint
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.errors import BadInput
from ari_hpc.settings.experiment_folder import ExperimentFolder
from ari_hpc.settings.schema import Settings

MAX_LINKS_DEEP = 8

_LEFT_BEHIND = folders.CACHES | {".venv"}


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
    private: list[Path]  # the secrets and the earlier checkpoints that are left out

    @property
    def sources(self) -> list[Path]:
        pieces = (*self.start, *self.evaluator)
        return [self.file, *filter(None, [self.bibliography]), *(each.source for each in pieces)]

    def store(self, paths: PathManager) -> None:
        for target, pieces in ((paths.start, self.start), (paths.evaluator, self.evaluator)):
            folders.store_from({piece.entry: piece.source for piece in pieces}, target)


def gather_inputs(folder: ExperimentFolder, settings: Settings) -> Inputs:
    gatherer = _Gatherer(folder, settings, Secrets(settings.files.not_secret))
    if gatherer.secrets.is_secret(folder.file.name, folder.file):
        raise BadInput(
            f"{folder.file} holds a key, and the model would read it.",
            "Take the key out, or name the file in `files.not_secret`.",
        )
    start = {piece.entry.path: piece for piece in gatherer.part("start")}
    provided = folder.provided_files(settings)
    for file in provided:
        for piece in gatherer.copy_of(file.resolve(), file.name):
            if start.setdefault(piece.entry.path, piece).source != piece.source:
                raise BadInput(
                    f"Two of the experiment's files would both be /work/{piece.entry.path}.",
                    "Rename one of them.",
                )
    if not provided:
        folder.refuse_sources_outside_start(settings)
    return Inputs(
        file=folder.file,
        name=folder.name,
        start=list(start.values()),
        evaluator=gatherer.part("evaluator"),
        bibliography=folder.bibliography(settings),
        private=gatherer.private,
    )


@dataclass
class _Gatherer:
    folder: ExperimentFolder
    settings: Settings
    secrets: Secrets
    private: list[Path] = field(default_factory=list)

    def part(self, name: str) -> list[Piece]:
        root = self.folder.part(name, self.settings)
        return list(self._content(root, "", 0)) if root else []

    def copy_of(self, real: Path, path: str, links: int = 0) -> Iterator[Piece]:
        """A file, or a folder with its content, to be stored as `path`."""
        if real.name in _LEFT_BEHIND:
            return
        if self._is_private(path, real) or self._is_private(_known_as(real), real):
            return
        if real.is_dir():
            yield Piece(Entry(path, "folder"), real)
            yield from self._content(real, f"{path}/", links)
        elif real.is_file():
            yield Piece(Entry(path, "file", real.stat().st_size, os.access(real, os.X_OK)), real)

    def _content(self, root: Path, prefix: str, links: int) -> Iterator[Piece]:
        """A link within `root` stays a link; one that leaves it becomes a copy of its target."""
        try:
            entries = folders.walk(
                root,
                self.settings.files.max_size,
                _LEFT_BEHIND.__contains__,
                enters=lambda folder: not is_checkpoint(folder),
            )
        except folders.TooLarge as excess:
            fix = "Move what nodes only read to data/, which is never copied."
            raise BadInput(f"{root} holds {excess}.", fix) from None
        for entry in entries:
            source, path = root / entry.path, prefix + entry.path
            if self._is_private(path, source):
                continue
            if entry.kind != "link" or _stays_within(source, root):
                yield Piece(replace(entry, path=path), source)
            elif links >= MAX_LINKS_DEEP or not source.exists():
                raise BadInput(f"The link {source} leads nowhere, or in a circle.", "Remove it.")
            else:
                yield from self.copy_of(self.folder.admit(source, self.settings), path, links + 1)

    def _is_private(self, path: str, source: Path) -> bool:
        """Notes it too, if so. A folder of secrets is left out file by file."""
        found = is_checkpoint(source) if source.is_dir() else self.secrets.is_secret(path, source)
        if found:
            self.private.append(source)
        return found


def _known_as(real: Path) -> str:
    """With its folder, since a link with a harmless name may lead to `.aws/config`."""
    return f"{real.parent.name}/{real.name}"


def _stays_within(link: Path, root: Path) -> bool:
    return not link.readlink().is_absolute() and Path(os.path.realpath(link)).is_relative_to(root)
