"""Gathers an experiment's files, says which it leaves out, and makes a new checkpoint of them."""

import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count
from pathlib import Path

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.conditions import Conditions, take_conditions
from ari_hpc.checkpoint.data_folder import DataFolder, list_data
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.paths import PathManager, is_checkpoint
from ari_hpc.checkpoint.record import RunRecord, RunRequest
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.errors import BadInput
from ari_hpc.settings.experiment_folder import ExperimentFolder
from ari_hpc.settings.layers import user_config_file
from ari_hpc.settings.schema import Settings
from ari_hpc.text import encodable, listing

MAX_LINKS_DEEP = 8

MOST_NAMED = 20

BYTES_PER_NODE = 100_000  # a report, a trace and a small change
INODES_PER_NODE = 8

_LEFT_BEHIND = folders.CACHES | {".venv"}


@dataclass(frozen=True)
class InputFile:
    """An entry of the checkpoint's start/ or evaluator/, and the file to copy it from."""

    entry: Entry
    source: Path


@dataclass(frozen=True)
class Inputs:
    file: Path
    name: str
    start: list[InputFile]
    evaluator: list[InputFile]
    bibliography: Path | None
    private: list[Path]  # the secrets and the earlier checkpoints that are left out

    @property
    def sources(self) -> list[Path]:
        pieces = (*self.start, *self.evaluator)
        return [self.file, *filter(None, [self.bibliography]), *(each.source for each in pieces)]

    def store(self, paths: PathManager) -> None:
        for target, pieces in ((paths.start, self.start), (paths.evaluator, self.evaluator)):
            folders.store_from({piece.entry: piece.source for piece in pieces}, target)


@dataclass(frozen=True)
class AdmittedData:
    folder: DataFolder
    secrets: list[str]  # the names of its files that are hidden from sandboxes

    @classmethod
    def of(
        cls, own: Path | None, settings: Settings, known: Conditions | None = None
    ) -> "AdmittedData":
        """Lists the data and its secrets. With `known` conditions, no file is read again."""
        folder, rule = list_data(own, settings), Secrets(settings.files.not_secret)
        if known:
            shown = known.visible_files(folder)
            return cls(folder, [name for name in folder.files if name not in shown])
        return cls(folder, [n for n, file in folder.files.items() if rule.is_secret(n, file)])

    @property
    def private(self) -> list[Path]:
        return [*(self.folder.files[name] for name in self.secrets), *self.folder.checkpoints]

    def added_to(self, request: RunRequest, also_hidden: Sequence[Path] = ()) -> RunRequest:
        hidden = dict.fromkeys([*request.hidden, *also_hidden, *self.private])
        return request.model_copy(update={"hidden": [*hidden], "data_links": self.folder.links})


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

    def part(self, name: str) -> list[InputFile]:
        root = self.folder.part(name, self.settings)
        return list(self._content(root, "", 0)) if root else []

    def copy_of(self, real: Path, path: str, links: int = 0) -> Iterator[InputFile]:
        """Yields the entries that store a file, or a folder and its content, as `path`."""
        if real.name in _LEFT_BEHIND:
            return
        if self._is_private(path, real) or self._is_private(_known_as(real), real):
            return
        if real.is_dir():
            yield InputFile(Entry(path, "folder"), real)
            yield from self._content(real, f"{path}/", links)
        elif real.is_file():
            yield InputFile(
                Entry(path, "file", real.stat().st_size, os.access(real, os.X_OK)), real
            )

    def _content(self, root: Path, prefix: str, links: int) -> Iterator[InputFile]:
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
                yield InputFile(replace(entry, path=path), source)
            elif links >= MAX_LINKS_DEEP or not source.exists():
                raise BadInput(f"The link {source} leads nowhere, or in a circle.", "Remove it.")
            else:
                yield from self.copy_of(self.folder.admit(source, self.settings), path, links + 1)

    def _is_private(self, path: str, source: Path) -> bool:
        """Says whether to leave it out, and records that. Secrets are judged file by file."""
        found = is_checkpoint(source) if source.is_dir() else self.secrets.is_secret(path, source)
        if found:
            self.private.append(source)
        return found


def _known_as(real: Path) -> str:
    """Returns `folder/name`, since a link with a harmless name may lead to `.aws/config`."""
    return f"{real.parent.name}/{real.name}"


def _stays_within(link: Path, root: Path) -> bool:
    return not link.readlink().is_absolute() and Path(os.path.realpath(link)).is_relative_to(root)


def tell_what_is_left_out(
    private: Sequence[Path], data: AdmittedData, base: Path, say: Callable[[str], None]
) -> list[str]:
    """Tells the user which files are left out, and returns their names."""
    paths = dict.fromkeys([*private, *data.private])
    names = [encodable(str(p.relative_to(base) if p.is_relative_to(base) else p)) for p in paths]
    if names:
        say(
            f"Left out as secrets or as earlier runs: {listing(names, MOST_NAMED)}.\n"
            "If one of these files is no secret, name it in `files.not_secret`."
        )
    if not data.folder.is_whole:
        say(
            f"The data has more than {folders.MAX_ENTRIES:,} files. "
            "Only that many are checked for secrets and for changes, the shallowest first."
        )
    return names


def hidden_paths(
    folder: ExperimentFolder | None, settings: Settings, workspace: Path
) -> list[Path]:
    hidden = [
        PathManager.checkpoints(workspace),
        Path(".env").absolute(),
        user_config_file().parent,
    ]
    if folder:
        hidden += [folder.path / ".env", *filter(None, [folder.part("evaluator", settings)])]
    return hidden


def create_checkpoint(
    inputs: Inputs, data: DataFolder, secrets: list[str], record: RunRecord
) -> PathManager:
    """`secrets` names the files of `data` that are hidden from sandboxes."""
    parent = PathManager.checkpoints(record.workspace)
    parent.mkdir(parents=True, exist_ok=True)
    _check_room(parent, inputs, record.settings)
    # The folder gets its final name only when it is complete.
    with tempfile.TemporaryDirectory(dir=parent, prefix=".") as building:
        draft = PathManager(Path(building, "checkpoint"))
        draft.make_folders()
        atomic.write_bytes(draft.experiment, inputs.file.read_bytes())
        inputs.store(draft)
        if inputs.bibliography:
            atomic.write_bytes(draft.bibliography, inputs.bibliography.read_bytes())
        conditions = take_conditions(draft, record, data, secrets)
        atomic.write_model(draft.conditions, conditions)
        atomic.write_model(draft.run_record, record)
        _keep_as_private(draft.root, [*inputs.sources, *conditions.visible_files(data).values()])
        return _move_into_place(draft.root, parent, inputs.name)


def _keep_as_private(root: Path, sources: Iterable[Path]) -> None:
    """Closes `root` to the group and to others, unless they can read all of the sources."""
    own = root.stat()
    mode, seen = stat.S_IMODE(own.st_mode), set[Path]()
    for path in sources:
        wanted = stat.S_IROTH
        while path not in seen and mode & (stat.S_IRWXG | stat.S_IRWXO):
            status = path.lstat()
            if not status.st_mode & wanted:
                mode &= ~stat.S_IRWXO
                if status.st_gid != own.st_gid or not status.st_mode & wanted << 3:
                    mode &= ~stat.S_IRWXG
            seen.add(path)
            path, wanted = path.parent, stat.S_IXOTH  # the folders above it count too
    root.chmod(mode)


def _move_into_place(draft: Path, parent: Path, name: str) -> PathManager:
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
