"""Lists what a sandbox sees in /data, and what must be mounted so that its links lead somewhere."""

import os
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from posixpath import normpath

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.paths import is_checkpoint
from ari_hpc.errors import BadInput
from ari_hpc.settings.schema import Settings

MAX_LINKS_OUT = 200  # each is a mount in every sandbox

_CHANGE_BY_THEMSELVES = ("__pycache__", ".DS_Store", ".ipynb_checkpoints")
_HOST_SYSTEM = ("/usr", "/opt")


@dataclass
class DataFolder:
    files: dict[str, Path] = field(default_factory=dict)  # files and links, by name in /data
    links: dict[str, Path] = field(default_factory=dict)  # what to mount, by mount point
    checkpoints: list[Path] = field(default_factory=list)
    is_whole: bool = True  # false if it has too many files to list


def list_data(own: Path | None, settings: Settings) -> DataFolder:
    """`own` is the experiment's data/, which `sandbox.data` replaces."""
    root = settings.sandbox.data or own
    if root is None:
        return DataFolder()
    if not root.exists():
        raise BadInput(
            f"The data is not in {root}.",
            "Put it there, or name its folder with `--set sandbox.data=FOLDER`.",
        )
    return _Lister(root.resolve(), settings).list()


class _Lister:
    def __init__(self, root: Path, settings: Settings) -> None:
        self.root, self.settings, self.found = root, settings, DataFolder()
        binds = (bind.partition(":") for bind in settings.sandbox.binds)
        self.shown = {place or source: Path(source) for source, _, place in binds}
        if settings.sandbox.image == "host":
            self.shown |= {place: Path(place) for place in _HOST_SYSTEM}
        self.shown["/data"] = root
        # Folders to list: the name in /data, the path in the sandbox and the path on the host.
        self.waiting: deque[tuple[str, str, Path]] = deque()

    def list(self) -> DataFolder:
        """Lists breadth first, so that the deepest files are left out if there are too many."""
        self._add("", "/data", self.root)
        while self.waiting:
            name, place, folder = self.waiting.popleft()
            for child in sorted(os.scandir(folder), key=lambda child: child.name):
                if len(self.found.files) >= folders.MAX_ENTRIES:
                    self.found.is_whole = False
                    return self.found
                self._visit(f"{name}/{child.name}".lstrip("/"), place, child)
        return self.found

    def _visit(self, name: str, folder_place: str, child: os.DirEntry[str]) -> None:
        path = Path(child.path)
        if child.name == ".git":
            if (path / "config").is_file():  # it may hold a password; the rest changes by itself
                self.found.files[f"{name}/config"] = path / "config"
        elif child.is_symlink():
            self._follow(name, normpath(PurePosixPath(folder_place, path.readlink())), path)
        elif child.is_file():
            if child.name not in _CHANGE_BY_THEMSELVES:
                self.found.files[name] = path
        elif child.name not in _CHANGE_BY_THEMSELVES:
            self._add(name, f"{folder_place}/{child.name}", path)

    def _add(self, name: str, place: str, path: Path) -> None:
        if path.is_file():
            self.found.files[name] = path
        elif name and is_checkpoint(path):
            self.found.checkpoints.append(path)
        elif path.is_dir() and os.access(path, os.R_OK | os.X_OK):
            self.waiting.append((name, place, path))

    def _follow(self, name: str, place: str, link: Path) -> None:
        """`place` is where the link leads in the sandbox."""
        real = Path(os.path.realpath(link))
        is_broken_for_all = self.settings.sandbox.data and not real.exists()
        if self._is_shown(place, real) or is_broken_for_all:
            self.found.files[name] = link
            return
        self._admit(link, place, real)
        self.found.links[place] = self.shown[place] = real
        self._add(name, place, real)

    def _is_shown(self, place: str, real: Path) -> bool:
        for mounted in map(str, (place, *PurePosixPath(place).parents)):
            if source := self.shown.get(mounted):
                there = source / PurePosixPath(place).relative_to(mounted)
                is_moved_bind = mounted != "/data" and str(source) != mounted
                return there.exists() and (is_moved_bind or there.resolve() == real)
        return False

    def _admit(self, link: Path, place: str, real: Path) -> None:
        if not real.exists() or PurePosixPath(place).is_relative_to("/data"):
            raise BadInput(f"The link {link} leads nowhere in the sandbox.", "Remove or mend it.")
        own = self.root if self.settings.sandbox.data else self.root.parent
        if not (real.is_relative_to(own) or self.settings.files.allow_outside):
            raise BadInput(
                f"The link {link} leads out of its folder, to {real}.",
                "Copy that in, list it in `sandbox.binds`, or pass "
                "`--set files.allow_outside=true` if you trust the link's author.",
            )
        if len(self.found.links) >= MAX_LINKS_OUT:
            raise BadInput(
                f"{self.root} has more than {MAX_LINKS_OUT} links that lead out of it.",
                f"Link to their folder instead, or list {real.parent} in `sandbox.binds`.",
            )
