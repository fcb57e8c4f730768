"""Checks records against the disk: `memory audit` and `verified_context.json`."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from pydantic import BaseModel

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.confirmation import Confirmation
from ari_hpc.checkpoint.diff import read_report
from ari_hpc.checkpoint.paths import NodeFolder, PathManager
from ari_hpc.memory.consolidation import typed_records
from ari_hpc.memory.records import Backing, Record, read_lines, read_records
from ari_hpc.search import decisions
from ari_hpc.search.evidence import ClaimStatus
from ari_hpc.search.tree import Tree


class Discrepancy(BaseModel):
    node_id: str
    path: str
    problem: str


class Audit(BaseModel):
    records: int = 0
    files: int = 0
    discrepancies: list[Discrepancy] = []


class VerifiedContext(BaseModel):
    best_node_id: str | None
    lineage: list[str]  # from the root to the best node
    records: list[Record]  # only those whose files are as they were
    discrepancies: list[Discrepancy]
    claims: list[ClaimStatus]
    confirmation: Confirmation | None


def audit_memory(paths: PathManager) -> Audit:
    audit = Audit()
    for node_id in sorted(atomic.names_in(paths.nodes)) if paths.nodes.is_dir() else ():
        folder = paths.node(node_id)
        records = read_records(folder.memory)
        if not folder.memory.exists() or len(records) != len(read_lines(folder.memory)):
            problem = "damaged" if folder.memory.exists() else "missing"
            found = Discrepancy(node_id=node_id, path=folder.memory.name, problem=problem)
            audit.discrepancies.append(found)
        audit.records += len(records)
        for record in records:
            audit.files += len(record.artifacts)
            audit.discrepancies += discrepancies(paths, node_id, record)
    return audit


def verified_context(paths: PathManager, tree: Tree) -> VerifiedContext:
    best = decisions.best_node(tree)
    lineage = [node.id for node in (*tree.ancestors(best), best)] if best else []
    checked = [(r, discrepancies(paths, name, r)) for name in lineage for r in backed(paths, name)]
    return VerifiedContext(
        best_node_id=best.id if best else None,
        lineage=lineage,
        records=[record for record, found in checked if not found],
        discrepancies=[each for _, found in checked for each in found],
        claims=tree.evidence.statuses(),
        confirmation=tree.confirmation,
    )


def backed(paths: PathManager, node_id: str) -> list[Record]:
    """With `memory.consolidate` off, the report's own hashes still vouch for the files."""
    folder = paths.node(node_id)
    stored = [record for record in read_records(folder.memory) if record.artifacts]
    try:
        return stored or [
            r for r in typed_records(folder, read_report(paths, node_id)) if r.artifacts
        ]
    except (OSError, ValueError):
        return []


def discrepancies(paths: PathManager, node_id: str, record: Record) -> list[Discrepancy]:
    folder = paths.node(node_id)
    problems = dict(_file_problems(folder, record.artifacts))
    if (
        record.metrics
        and not problems
        and record.metrics != read_report(paths, node_id).measurements
    ):
        problems[folder.memory.name] = "its numbers are not those of the report"
    return [Discrepancy(node_id=node_id, path=k, problem=v) for k, v in problems.items()]


def _file_problems(folder: NodeFolder, artifacts: list[Backing]) -> Iterator[tuple[str, str]]:
    for backing in artifacts:
        file, name = folder.path / backing.path, PurePosixPath(backing.path)
        if name.is_absolute() or ".." in name.parts or not (file.is_symlink() or file.is_file()):
            yield backing.path, "missing"
            continue
        entry = folders.Entry(
            backing.path, "link" if file.is_symlink() else "file", file.lstat().st_size
        )
        if folders.sha256(folder.path, entry) != backing.sha256:
            yield backing.path, "changed"
