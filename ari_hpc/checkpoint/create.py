"""Makes a new checkpoint, with the experiment as it is at this moment."""

import os
import re
import stat
import tempfile
from collections.abc import Iterable
from datetime import datetime
from itertools import count
from pathlib import Path

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.conditions import take_conditions
from ari_hpc.checkpoint.data_folder import DataFolder
from ari_hpc.checkpoint.inputs import Inputs
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.errors import BadInput
from ari_hpc.settings.schema import Settings

BYTES_PER_NODE = 100_000  # a report, a trace and a small change
INODES_PER_NODE = 8


def create_checkpoint(
    inputs: Inputs, data: DataFolder, secrets: list[str], record: RunRecord
) -> PathManager:
    """`secrets` names the files of `data` that are covered."""
    parent = PathManager.checkpoints(record.workspace)
    parent.mkdir(parents=True, exist_ok=True)
    _check_room(parent, inputs, record.settings)
    # It gets its name only when it is whole.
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
        _keep_as_private(draft.root, [*inputs.sources, *conditions.shown_of(data).values()])
        return _name(draft.root, parent, inputs.name)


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
            path, wanted = path.parent, stat.S_IXOTH  # the way to a file counts too
    root.chmod(mode)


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
