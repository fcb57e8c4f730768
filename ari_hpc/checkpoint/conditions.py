"""`conditions.json`: the data, evaluator and set-up under which a run's nodes are measured."""

import hashlib
import json
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.data_folder import DataFolder
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord
from ari_hpc.errors import AriError
from ari_hpc.text import encodable, listing

MOST_HASHED_BYTES = 50 * 1024**3  # the largest files beyond this are known by size and time
HASHED_AT_ONCE = 4


class NotAsMeasured(AriError):
    """Something that the run's results rest on has changed since they were measured."""


class Stamp(NamedTuple):
    sha256: str  # empty if it was not read
    size: int
    modified: int
    changed: int  # ctime, which cannot be set back, so a file that keeps it is not hashed again


class Conditions(BaseModel):
    setup: dict[str, str]
    data: dict[str, Stamp]
    evaluator: dict[str, Stamp]
    secrets: list[str]  # the files in /data that are hidden from sandboxes

    @cached_property
    def summary(self) -> dict[str, str]:
        """Returns the digests and the set-up that each node's report records."""
        return {"data": _digest(self.data), "evaluator": _digest(self.evaluator), **self.setup}

    def require_same_data(self, data: DataFolder) -> None:
        _require_same("data", self.data, self.visible_files(data))

    def require_same_evaluator(self, paths: PathManager) -> None:
        _require_same(str(paths.evaluator), self.evaluator, _evaluator_files(paths))

    def require_same_setup(self, record: RunRecord) -> None:
        for key, value in setup_of(record).items():
            if (before := self.setup.get(key, value)) != value:
                raise NotAsMeasured(
                    f"`{key}` cannot change during a run: it was {before or 'unset'}, "
                    f"and is now {value or 'unset'}.",
                    "Results from before and after cannot be compared. Start a new run with it.",
                )

    def visible_files(self, data: DataFolder) -> dict[str, Path]:
        covered = set(self.secrets)
        return {name: file for name, file in data.files.items() if encodable(name) not in covered}


def take_conditions(
    paths: PathManager, record: RunRecord, data: DataFolder, secrets: list[str]
) -> Conditions:
    conditions = Conditions(
        setup=setup_of(record),
        data={},
        evaluator=_stamps(_evaluator_files(paths)),
        secrets=[*map(encodable, secrets)],
    )
    conditions.data = _stamps(conditions.visible_files(data))
    return conditions


def read_conditions(paths: PathManager) -> Conditions | None:
    """Returns None for a run of format 1 that has not been resumed."""
    if not paths.conditions.exists():
        return None
    try:
        return Conditions.model_validate_json(paths.conditions.read_bytes())
    except ValueError:
        raise AriError(f"{paths.conditions} is damaged.", "Restore it from a backup.") from None


def _evaluator_files(paths: PathManager) -> dict[str, Path]:
    entries = folders.walk_if_there(paths.evaluator)
    return {each.path: paths.evaluator / each.path for each in entries if each.kind != "folder"}


def setup_of(record: RunRecord) -> dict[str, str]:
    """Returns the set-up by setting. Paths are left out where possible, since projects move."""
    slurm, sandbox, provision = record.settings.slurm, record.settings.sandbox, record.provision
    binds = sorted(bind.rpartition(":")[2] for bind in sandbox.binds)
    values = {
        "sandbox.image": provision.image_digest,
        "sandbox.modules": " ".join([*sandbox.modules, *map(str, provision.modules.folders)]),
        "sandbox.environment": _packages_in(sandbox.environment) if sandbox.environment else "",
        "sandbox.variables": _short_hash(sandbox.variables) if sandbox.variables else "",
        "sandbox.binds": " ".join(binds),
        "slurm.cpus": slurm.cpus,
        "slurm.gpus": slurm.gpus,
        "slurm.gpu_type": slurm.gpu_type,
        "slurm.nodes": slurm.nodes,
        "slurm.ranks": slurm.rank_count,
    }
    return {key: encodable(str(value or "")) for key, value in values.items()}


def _packages_in(environment: Path) -> str:
    """Fingerprints the installed packages by their metadata's names, which hold versions."""
    patterns = "lib/python*/site-packages/*.dist-info", "conda-meta/*.json"
    names = sorted(path.name for pattern in patterns for path in environment.glob(pattern))
    return f"{len(names)} packages ({_short_hash(names)})"


def _stamps(files: Mapping[str, Path]) -> dict[str, Stamp]:
    statuses = {name: file.lstat() for name, file in files.items()}
    to_hash, total = [], 0
    for name in sorted(statuses, key=lambda name: statuses[name].st_size):
        total += statuses[name].st_size
        if total <= MOST_HASHED_BYTES:
            to_hash.append(name)
    with ThreadPoolExecutor(HASHED_AT_ONCE) as threads:
        hashes = dict(
            zip(to_hash, threads.map(_hash, map(files.__getitem__, to_hash)), strict=True)
        )
    return {encodable(name): _stamp(hashes.get(name, ""), each) for name, each in statuses.items()}


def _require_same(folder: str, stamps: dict[str, Stamp], files: Mapping[str, Path]) -> None:
    """Raises if files differ. Files that were only copied get new stamps, to save hashing."""
    present = {encodable(name): file for name, file in files.items()}
    changes = [f"{folder}/{name} has gone" for name in stamps if name not in present]
    for name, file in present.items():
        if (before := stamps.get(name)) is None:
            changes.append(f"{folder}/{name} has been added")
            continue
        now = _stamp(before.sha256, file.lstat())
        if now == before or _has_same_content(file, before, now):
            stamps[name] = now
        else:
            changes.append(f"{folder}/{name} has changed")
    if changes:
        raise NotAsMeasured(
            f"Since the run began, {listing(changes)}.",
            "Results from before and after cannot be compared. Undo that, or start a new run.",
        )


def _has_same_content(file: Path, before: Stamp, now: Stamp) -> bool:
    if now.size != before.size:
        return False
    return _hash(file) == before.sha256 if before.sha256 else now.modified == before.modified


def _stamp(sha256: str, status: os.stat_result) -> Stamp:
    return Stamp(sha256, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _hash(file: Path) -> str:
    try:
        return folders.sha256_of_file_or_link(file)
    except PermissionError:  # a sandbox cannot read it either
        return ""


def _digest(stamps: Mapping[str, Stamp]) -> str:
    contents = {name: stamp.sha256 or stamp.size for name, stamp in stamps.items()}
    return _short_hash(contents) if contents else ""


def _short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
