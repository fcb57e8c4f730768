"""Checks records against the disk: `memory audit` and `verified_context.json`."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from pydantic import BaseModel

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.paths import NodeFolder, PathManager
from ari_hpc.checkpoint.sources import HashCache, check_sources, read_report, require_as_measured
from ari_hpc.domain.report import Confirmation
from ari_hpc.memory.records import FileHash, Record, read_lines, read_records, typed_records
from ari_hpc.search import confirming
from ari_hpc.search.estimates import as_number
from ari_hpc.search.evidence import ClaimStatus
from ari_hpc.search.node import Node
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


def audit_memory(paths: PathManager, tree: Tree) -> Audit:
    audit, hashed = Audit(), HashCache()
    for node_id in sorted(tree.finished):
        memory = paths.node(node_id).memory
        records = read_records(memory)
        evidence, problems = _checked(paths, tree.nodes[node_id], hashed)
        if memory.exists() and len(records) != len(read_lines(memory)):
            problems.insert(0, Discrepancy(node_id=node_id, path=memory.name, problem="damaged"))
        audit.records += len(records)
        audit.files += sum(len(record.artifacts) for record in evidence)
        audit.discrepancies += problems
    return audit


def require_unchanged(paths: PathManager, nodes: Iterable[Node]) -> None:
    """Raises if these nodes' files have changed. Call it before publishing any of them."""
    hashed = HashCache()
    for node in nodes:
        _, discrepancies = _checked(paths, node, hashed)
        require_as_measured(node.id, {each.path: each.problem for each in discrepancies})


def verified_context(paths: PathManager, tree: Tree) -> VerifiedContext:
    best = confirming.best_node(tree)
    lineage = [*tree.ancestors(best), best] if best else []
    hashed = HashCache()
    checked = [_checked(paths, node, hashed) for node in lineage]
    return VerifiedContext(
        best_node_id=best.id if best else None,
        lineage=[node.id for node in lineage],
        records=[record for records, problems in checked if not problems for record in records],
        discrepancies=[each for _, problems in checked for each in problems],
        claims=tree.evidence.statuses(),
        confirmation=tree.confirmation,
    )


def _checked(
    paths: PathManager, node: Node, hashed: HashCache
) -> tuple[list[Record], list[Discrepancy]]:
    """Checks a node's file-backed records. If none is stored, they are made from its report."""
    folder, noted = paths.node(node.id), node.result.metrics if node.result else {}
    try:
        report = read_report(paths, node.id)
    except (OSError, ValueError):
        problem = "damaged" if folder.report.exists() else "missing"
        return [], [Discrepancy(node_id=node.id, path=folder.report.name, problem=problem)]
    records = [record for record in read_records(folder.memory) if record.artifacts]
    records = records or [record for record in typed_records(folder, report) if record.artifacts]
    problems = dict(each for record in records for each in _file_problems(folder, record.artifacts))
    problems |= check_sources(paths, report, hashed)
    measured = report.measurements
    if any(name not in measured or as_number(measured[name]) != noted[name] for name in noted):
        problems[folder.report.name] = "changed"  # it disagrees with the journal
    if not problems and any(record.metrics not in ({}, measured) for record in records):
        problems[folder.memory.name] = "its numbers are not those of the report"
    return records, [Discrepancy(node_id=node.id, path=k, problem=v) for k, v in problems.items()]


def _file_problems(folder: NodeFolder, artifacts: list[FileHash]) -> Iterator[tuple[str, str]]:
    for backing in artifacts:
        file, name = folder.path / backing.path, PurePosixPath(backing.path)
        if name.is_absolute() or ".." in name.parts or not (file.is_symlink() or file.is_file()):
            yield backing.path, "missing"
        elif folders.sha256_of_file_or_link(file) != backing.sha256:
            yield backing.path, "changed"


def write_verified_context(paths: PathManager, tree: Tree) -> None:
    atomic.write_model(paths.verified_context, verified_context(paths, tree))
