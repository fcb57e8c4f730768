"""The `memory` skill: a node's own records and its ancestors'."""

from collections.abc import Callable

from ari_hpc.public import Audit, NodeMemory, NoteKind, Record, Run, VerifiedContext
from ari_hpc.skills.skill import Skill


def server(memory: Callable[[], NodeMemory], run: Callable[[], Run] | None = None) -> Skill:
    """Without `run` it has only the two tools that a node's loop needs."""
    skill = Skill("memory")

    @skill.offer
    def add_memory(text: str, kind: NoteKind = "note", node_id: str = "") -> str:
        """Leave a lesson for the steps that will build on yours."""
        memory().add(text, kind, node_id or None)
        return "Noted."

    @skill.offer
    async def search_memory(query: str, limit: int = 5) -> str:
        """Find what the steps before yours measured, learnt or failed at."""
        found = await memory().search(query, limit)
        entries = [f"[{each.node_id}, {each.kind}] {each.text}" for each in found.records]
        return "\n\n".join(entries) or "Nothing was found."

    if run is None:
        return skill

    @skill.offer
    def get_node_memory(node_id: str, kind: str = "") -> list[Record]:
        """The records of the current node or an ancestor: all, or those of one kind.

        The harness writes experiment_result and failure_case, with the sha256 of their files.
        """
        return [record for record in memory().records(node_id) if kind in ("", record.kind)]

    @skill.offer
    def get_verified_context() -> VerifiedContext:
        """The records from the root to the best node whose files are as they were."""
        return run().verified_context()

    @skill.offer
    def audit_memory() -> Audit:
        """Check all of the run's records against its files."""
        return run().audit_memory()

    return skill
