"""What goes into a bundle, and what is kept out of it."""

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.ear.manifest import Item, is_safe_path

LARGEST_FILE = 100 * 1024**2
LARGEST_SCRIPT = 1024**2
MOUNTS = "work|data|evaluator|ancestors"
# For Python and for `sed -E` alike. Only where a path starts, and not in `here + "/data"`.
MOUNTED_PATH = rf"""((^ *|[^+ ] +|[]=(<>:,[] *)[fr]?["']?)/({MOUNTS})([^A-Za-z0-9_.-]|$)"""
# Only programs and their settings are rewritten. In data, such a path is content.
_PROGRAM = re.compile(
    r"(makefile|\.(py|sh|bash|r|jl|pl|rb|lua|m|js|ts|go|rs|java|c|cc|cpp|cxx|cu|h|hpp|f|f\d\d|mk"
    r"|cmake|ya?ml|toml|ini|cfg|conf)|config\w*\.json)$",
    re.IGNORECASE,
)

_SECRETS = GitIgnoreSpec.from_lines(
    [
        ".env*",
        "secrets/",
        "*.pem",
        "*.key",
        ".ssh/",
        "id_rsa*",
        "id_dsa*",
        "id_ecdsa*",
        "id_ed25519*",
        "*.ppk",
        "*.p12",
        "*.pfx",
        ".netrc",
        ".pgpass",
        ".pypirc",
        ".npmrc",
        ".git-credentials",
        ".aws/",
    ]
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")
_MOUNTED_PATH = re.compile(MOUNTED_PATH.encode(), re.MULTILINE)


def is_secret(path: str, content: bytes = b"") -> bool:
    return _SECRETS.match_file(path.lower()) or bool(_PRIVATE_KEY.search(content))


def is_secret_file(path: str, file: Path) -> bool:
    if file.is_symlink() or not file.is_file():
        return is_secret(path)
    with file.open("rb") as stream:
        return is_secret(path, stream.read(LARGEST_SCRIPT))


@dataclass(frozen=True)
class Packed:
    item: Item
    source: Path | bytes
    executable: bool = False


@dataclass
class Contents:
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
            path = f"{name}/{entry.path}"
            if entry.kind != "folder" and only is not None and entry.path not in only:
                continue
            if not is_safe_path(path) or is_secret(path):
                self.left_out += [path] * (entry.kind != "folder")
            elif entry.kind == "file":
                self._add_file(path, folder, entry)
            elif entry.kind == "link":
                self._add_link(path, folder, entry)
            elif entry.path not in filled:
                self.empty_folders.append(path)

    def _add_link(self, path: str, folder: Path, entry: Entry) -> None:
        target = (folder / entry.path).readlink()
        reached = Path(os.path.realpath(folder / entry.path))
        if re.match(f"/({MOUNTS})/", str(target)) and ".." not in target.parts:
            self.links[path] = str(target)  # as the sandbox meant it
            self.reads_ancestors |= target.parts[1] == "ancestors"
        elif reached.is_relative_to(folder.resolve()):
            self.links[path] = os.path.relpath(reached, (folder.resolve() / entry.path).parent)
        else:
            self.left_out.append(path)

    def _add_file(self, path: str, folder: Path, entry: Entry) -> None:
        with (folder / entry.path).open("rb") as stream:
            start = stream.read(LARGEST_SCRIPT)
        if is_secret(path, start):
            self.left_out.append(path)
            return
        item = Item(path=path, sha256=folders.sha256(folder, entry), size=entry.size)
        if entry.size > LARGEST_FILE:
            self.too_large.append(item)
            return
        self.files[path] = Packed(item, folder / entry.path, entry.executable)
        is_program = _PROGRAM.search(path) or start.startswith(b"#!")
        if is_program and entry.size <= LARGEST_SCRIPT and _MOUNTED_PATH.search(start):
            self.naming_mounts.append(path)
            self.reads_ancestors |= b"/ancestors" in start
