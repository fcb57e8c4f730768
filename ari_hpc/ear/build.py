"""Builds a run's bundle. No model is asked, and no time, place or mode gets into its bytes."""

import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.diff import read_report
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.ear.contents import MOUNTED_PATH, Contents
from ari_hpc.ear.manifest import MANIFEST, Manifest, verify
from ari_hpc.errors import AriError
from ari_hpc.resources import CONFIG
from ari_hpc.science.data import ScienceData
from ari_hpc.search.node import ROOT
from ari_hpc.settings.documents import read_text
from ari_hpc.text import fenced, printable

_SECRET_NAME = re.compile(r"(?:^|_)(?:TOKEN|KEY|SECRET|PASSWORD|PASS)(?:_|$)", re.IGNORECASE)
_TEMPLATES = Environment(
    loader=FileSystemLoader(CONFIG / "ear"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(quote=shlex.quote, fenced=fenced, printable=printable)
_TEMPLATES.tests["under"] = str.startswith


def build_ear(
    paths: PathManager,
    record: RunRecord,
    data: ScienceData,
    figures: Mapping[str, bytes],
    target: Path,
) -> str:
    """Returns the digest. A bundle that is there stays until the new one is whole."""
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
    contents, report = Contents(), read_report(paths, data.best_id)
    if record.data and not record.data.is_dir():
        raise AriError(f"The experiment's data is no longer in {record.data}.", "Put it back.")
    has_baseline = bool(data.baseline) and data.best_id != ROOT
    try:
        contents.add_folder("code", paths.node(data.best_id).work, {*report.files_changed.present})
        if has_baseline:
            contents.add_folder(
                "baseline", paths.node(ROOT).work, {*read_report(paths, ROOT).files_changed.present}
            )
        for ancestor in (
            report.ancestor_ids
            if contents.reads_ancestors and record.experiment.self_measured
            else ()
        ):
            contents.add_folder(f"ancestors/{ancestor}", paths.node(ancestor).measured)
        contents.add_folder("evaluator", paths.evaluator)
        if record.data:
            contents.add_folder("data", record.data)
    except folders.TooLarge as excess:
        fix = "Show so large a data set by `sandbox.data`, which is never packed."
        raise AriError(f"The bundle would hold {excess}.", fix) from None
    for name, content in figures.items():
        contents.add_bytes(f"figures/{name}", content)
    values = {
        "contents": contents,
        "experiment": record.experiment,
        "settings": record.settings,
        "variables": {
            name: value
            for name, value in record.settings.sandbox.variables.items()
            if not _SECRET_NAME.search(name)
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


def _write(contents: Contents, manifest: Manifest, folder: Path) -> None:
    for path, packed in contents.files.items():
        (file := folder / path).parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o777 if packed.executable else 0o666)
        if isinstance(packed.source, bytes):
            file.write_bytes(packed.source)
        else:
            shutil.copyfile(packed.source, file)
    (folder / MANIFEST).write_bytes(manifest.content)
