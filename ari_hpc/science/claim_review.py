"""A model's opinion on whether measurements bear the claims out. It decides nothing."""

from typing import Literal

from pydantic import BaseModel

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.sources import read_report
from ari_hpc.llm import prompts
from ari_hpc.llm.model import Model, together
from ari_hpc.search import confirming
from ari_hpc.search.evidence import ClaimStatus
from ari_hpc.search.node import Node
from ari_hpc.search.tree import Tree


class Opinion(BaseModel):
    reason: str = ""
    verdict: Literal["supported", "contradicted", "unclear"]


class ReviewedClaim(ClaimStatus, Opinion):
    pass


async def review_claims(model: Model, paths: PathManager, tree: Tree) -> list[ReviewedClaim]:
    def measured(node: Node | None, names: list[str]) -> dict[str, object]:
        lineage = (*tree.ancestors(node), node) if node else ()
        reports = (read_report(paths, each.id) for each in lineage if each.status == "success")
        return {k: v for report in reports for k, v in report.measurements.items() if k in names}

    async def review(status: ClaimStatus) -> ReviewedClaim:
        if status.node_id is None:
            return ReviewedClaim(**dict(status), verdict="unclear", reason="It has no evidence.")
        names, best = status.required_evidence, confirming.best_node(tree)
        node = best if best and best.held.issuperset(names) else tree.nodes[status.node_id]
        messages = prompts.messages(
            "claim",
            experiment=tree.experiment,
            claim=status.claim,
            evidence=measured(node, names),
            baseline=measured(tree.baseline, names),
        )
        opinion = await model.fill(Opinion, lambda _: messages)
        return ReviewedClaim(**dict(status) | {"node_id": node.id}, **dict(opinion))

    return await together(map(review, tree.evidence.statuses()))
