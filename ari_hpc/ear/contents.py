"""What goes into a bundle, and what is kept out of it."""

import hashlib
import os
import re
import stat
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.ear.manifest import Item, is_safe_path
from ari_hpc.filetypes import is_code

LARGEST_FILE = 100 * 1024**2
LARGEST_SCRIPT = 1024**2
MOUNTS = "work|data|evaluator|ancestors"
# For Python and for `sed -E` alike. Only where a path starts, and not in `here + "/data"`.
MOUNTED_PATH = rf"""((^ *|[^+ ] +|[]=(<>:,[] *)[fr]?["']?)/({MOUNTS})([^A-Za-z0-9_.-]|$)"""
# Only programs and their settings are rewritten. In data, such a path is content.
_SETTINGS = re.compile(r"(\.(ya?ml|toml|ini|cfg|conf)|config\w*\.json)$", re.IGNORECASE)
_MOUNTED_PATH = re.compile(MOUNTED_PATH.encode(), re.MULTILINE)


@dataclass(frozen=True)
class Packed:
    item: Item
    source: Path | bytes
    executable: bool = False


@dataclass
class Contents:
    secrets: Secrets = field(default_factory=Secrets)  # format 1 stored them with the rest
    files: dict[str, Packed] = field(default_factory=dict)
    too_large: list[Item] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    # A manifest lists only files, so reproduce.sh makes these again.
    links: dict[str, str] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    naming_mounts: list[str] = field(default_factory=list)  # text files with a path like /data
    reads_ancestors: bool = False

    def add_bytes(self, path: str, content: bytes, *, executable: bool = False) -> None:
        item = Item(path=path, sha256=hashlib.sha256(content).hexdigest(), size=len(content))
        self.files[path] = Packed(item, content, executable)

    def add_folder(self, name: str, folder: Path, only: Collection[str] | None = None) -> None:
        entries = folders.walk_if_there(folder)
        filled = {entry.path.rpartition("/")[0] for entry in entries}
        for entry in entries:
            if entry.kind != "folder":
                if only is None or entry.path in only:
                    self.add_file(name, entry.path, folder / entry.path, folder)
            elif entry.path not in filled and is_safe_path(f"{name}/{entry.path}"):
                self.empty_folders.append(f"{name}/{entry.path}")

    def add_file(self, part: str, name: str, file: Path, root: Path, sha256: str = "") -> None:
        """`root` is the folder that links may not leave. A known `sha256` saves reading it."""
        path = f"{part}/{name}"
        if not is_safe_path(path) or self.secrets.is_secret(name, file):
            self.left_out.append(path)
        elif file.is_symlink():
            self._add_link(path, file, root)
        else:
            self._add_plain_file(path, file, sha256 or folders.sha256_of(file))

    def _add_link(self, path: str, link: Path, root: Path) -> None:
        target, reached = link.readlink(), Path(os.path.realpath(link))
        if re.match(f"/({MOUNTS})/", str(target)) and ".." not in target.parts:
            self.links[path] = str(target)  # as the sandbox meant it
            self.reads_ancestors |= target.parts[1] == "ancestors"
        elif reached.is_relative_to(root.resolve()):
            self.links[path] = os.path.relpath(reached, link.parent.resolve())
        else:
            self.left_out.append(path)

    def _add_plain_file(self, path: str, file: Path, sha256: str) -> None:
        status = file.stat()
        item = Item(path=path, sha256=sha256, size=status.st_size)
        if item.size > LARGEST_FILE:
            self.too_large.append(item)
            return
        self.files[path] = Packed(item, file, bool(status.st_mode & stat.S_IXUSR))
        if item.size <= LARGEST_SCRIPT and (_SETTINGS.search(path) or is_code(file)):
            content = file.read_bytes()
            if _MOUNTED_PATH.search(content):
                self.naming_mounts.append(path)
                self.reads_ancestors |= b"/ancestors" in content
