"""Asks a model what a stalled search should do, once the rule for that has nothing to offer."""

from pydantic import BaseModel

from ari_hpc.checkpoint.events import Action, LineageDecided
from ari_hpc.llm import prompts
from ari_hpc.llm.faults import UNUSABLE
from ari_hpc.science.ideas import PERSONAS, Panel, distinct
from ari_hpc.search import lineage
from ari_hpc.search.tree import Tree
from ari_hpc.text import one_line


class Course(BaseModel):
    reason: str = ""
    action: Action


async def judge_course(panel: Panel, tree: Tree, stall: str) -> LineageDecided:
    course = tree.course
    best = {}
    for node in reversed(tree.leaders(len(tree.nodes))):
        best[node.idea if node.parent_id else "baseline"] = node.result

    def prompt(room: int) -> list[dict[str, str]]:
        return prompts.messages(
            "course", experiment=tree.experiment, tree=tree, best=best, stall=stall, room=room
        )

    try:
        chosen = await panel.model.fill(Course, prompt)
    except UNUSABLE as error:
        chosen = Course(action="continue", reason=error.cause)
    wanted = {"switch_to_idea": 1, "fanout": lineage.FANOUT}.get(chosen.action, 0)
    opened, known = course.unused[:wanted], len(course.ideas)
    lacking = min(wanted - len(opened), lineage.MAX_IDEAS - known)
    member = list(PERSONAS)[len(course.decisions) % len(PERSONAS)]
    fresh = distinct(await panel.propose(member, lacking, tried=course.ideas), course.ideas)
    opened += range(known, known + len(fresh))
    if wanted and not opened:
        chosen = Course(action="continue", reason="No further idea could be had.")
    return LineageDecided(
        action=chosen.action,
        by="judge",
        reason=f"{stall} {one_line(chosen.reason, 400)}".strip(),
        new_ideas=fresh,
        opened=opened,
        slots=lineage.window(tree.rules.max_parallel_nodes),
    )
