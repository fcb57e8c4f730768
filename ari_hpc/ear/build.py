"""Builds a run's bundle. No model is asked, and no time, place or mode gets into its bytes."""

import hashlib
import os
import re
import shlex
import shutil
import stat
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.conditions import read_conditions
from ari_hpc.checkpoint.data_folder import list_data
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.checkpoint.science_data import ScienceData
from ari_hpc.checkpoint.secret_files import Secrets, is_secret_variable
from ari_hpc.checkpoint.sources import read_report, source_hashes
from ari_hpc.domain.report import NodeReport
from ari_hpc.ear.manifest import MANIFEST, Item, Manifest, is_safe_path, verify
from ari_hpc.errors import AriError
from ari_hpc.filetypes import is_code
from ari_hpc.resources import CONFIG
from ari_hpc.search.node import ROOT
from ari_hpc.settings.documents import read_text
from ari_hpc.text import fenced, printable

LARGEST_FILE = 100 * 1024**2
LARGEST_SCRIPT = 1024**2
MOUNTS = "work|data|evaluator|ancestors"
# Only programs and their settings are rewritten. In data, such a path is content.
_SETTINGS = re.compile(r"(\.(ya?ml|toml|ini|cfg|conf)|config\w*\.json)$", re.IGNORECASE)
# Both Python and `sed -E` use this. It matches where a path starts, but not in `here + "/data"`.
MOUNTED_PATH = rf"""((^ *|[^+ ] +|[]=(<>:,[] *)[fr]?["']?)/({MOUNTS})([^A-Za-z0-9_.-]|$)"""
_MOUNTED_PATH = re.compile(MOUNTED_PATH.encode(), re.MULTILINE)

_TEMPLATES = Environment(
    loader=FileSystemLoader(CONFIG / "ear"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(quote=shlex.quote, fenced=fenced, printable=printable)
_TEMPLATES.tests["under"] = str.startswith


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


def build_ear(
    paths: PathManager,
    record: RunRecord,
    data: ScienceData,
    figures: Mapping[str, bytes],
    target: Path,
) -> str:
    """Returns the digest. An existing bundle stays until the new one is complete."""
    contents = _gather(paths, record, data, figures)
    manifest = Manifest(files=[each.item for each in contents.files.values()])
    earlier = None
    with suppress(AriError):
        earlier = verify(target)
    if earlier == manifest.digest:
        return earlier
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as building:
        draft = Path(building, "new")
        with atomic.naming_errors(target):
            _write(contents, manifest, draft)
        verify(draft)  # a file may have changed since it was hashed
        paper, cited = paths.paper.markdown, target.with_name(f"{target.name}-{earlier}")
        if earlier and paper.exists() and earlier in read_text(paper) and not cited.exists():
            target.rename(cited)  # a reader may have that paper
        elif earlier:
            target.rename(Path(building, "old"))
        elif target.exists() and any(target.iterdir()):
            atomic.set_aside(target)
        draft.replace(target)
    return manifest.digest


def _gather(
    paths: PathManager, record: RunRecord, data: ScienceData, figures: Mapping[str, bytes]
) -> Contents:
    report = read_report(paths, data.best_id)
    contents = Contents(Secrets(record.settings.files.not_secret))
    has_baseline = bool(data.baseline) and data.best_id != ROOT
    _add_sources(contents, "code", paths, report)
    if has_baseline:
        _add_sources(contents, "baseline", paths, read_report(paths, ROOT))
    if contents.reads_ancestors and record.experiment.self_measured:
        for ancestor in report.ancestor_ids:
            contents.add_folder(f"ancestors/{ancestor}", paths.node(ancestor).measured)
    contents.add_folder("evaluator", paths.evaluator)
    _add_data(contents, paths, record)
    for name, content in figures.items():
        contents.add_bytes(f"figures/{name}", content)
    values = {
        "contents": contents,
        "experiment": record.experiment,
        "settings": record.settings,
        "variables": {
            name: value
            for name, value in record.settings.sandbox.variables.items()
            if not is_secret_variable(name)
        },
        "report": report,
        "has_baseline": has_baseline,
        "seeds": [repeat.seed for repeat in report.repeats],
        "mounted_path": MOUNTED_PATH,
    }
    for name in ("README.md", "reproduce.sh", "LICENSE"):
        text = _TEMPLATES.get_template(f"{name}.jinja").render(values)
        contents.add_bytes(name, text.encode(), executable=name.endswith(".sh"))
    if licence := record.settings.paper.license:
        contents.add_bytes("LICENSE", read_text(licence).encode())
    return contents


def _add_sources(contents: Contents, part: str, paths: PathManager, report: NodeReport) -> None:
    work = paths.node(report.node_id).work
    contents.add_folder(part, work, source_hashes(paths, report, work))


def _add_data(contents: Contents, paths: PathManager, record: RunRecord) -> None:
    """Adds the data, and raises if it or the evaluator has changed since it was measured.

    `sandbox.data` is packed only where it names the new place of the experiment's own data/.
    """
    conditions = read_conditions(paths)
    if conditions:
        conditions.require_same_evaluator(paths)
    if record.data is None or (record.settings.sandbox.data and not conditions):
        return
    data = list_data(record.data, record.settings)
    if not data.is_whole:
        fix = "Show so large a data set by `sandbox.data`, which is never packed."
        raise AriError(f"The bundle would hold more than {folders.MAX_ENTRIES:,} files.", fix)
    if conditions:
        conditions.require_same_data(data)
    root = record.settings.sandbox.data or record.data
    for name, file in data.files.items():
        stamp = conditions.data.get(name) if conditions else None
        if conditions and name in conditions.secrets:
            contents.left_out.append(f"data/{name}")
        else:
            contents.add_file("data", name, file, root, stamp.sha256 if stamp else "")


def _write(contents: Contents, manifest: Manifest, folder: Path) -> None:
    for path, packed in contents.files.items():
        (file := folder / path).parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o777 if packed.executable else 0o666)
        if isinstance(packed.source, bytes):
            file.write_bytes(packed.source)
        else:
            shutil.copyfile(packed.source, file)
    (folder / MANIFEST).write_bytes(manifest.content)
