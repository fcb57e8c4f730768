import pytest

from ari_hpc.domain import events
from ari_hpc.domain.report import Confirmation, Contender
from ari_hpc.domain.research import Claim, Contract, Idea, Tolerance
from ari_hpc.search import decisions
from ari_hpc.search.node import ROOT
from ari_hpc.search.tree import Tree
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.schema import BftsSettings
from tests.support.trees import EXPERIMENT, add, finish

FIT = Claim(claim="It is linear.", required_evidence=["sizes", "times", "slope"], computed=True)


def planted(experiment=EXPERIMENT, ideas=9, claims=(), **rules):
    tree = Tree(BftsSettings(max_total_nodes=500, max_parallel_nodes=1, **rules), experiment)
    listed = [Idea(title=str(number), hypothesis="h") for number in range(ideas)]
    tree.apply(events.IdeasRanked(ideas=listed))
    finish(tree, add(tree), 1, names=["m"])
    contract = Contract(key="m", claims=claims, tolerance=Tolerance(absolute=0, relative=0))
    tree.apply(events.ContractMinted(contract=contract))
    return tree


def grow(tree, *samples, **fields):
    """As the coordinator would, at width 1."""
    if switch := tree.idea_state.plain_switch(1):
        tree.apply(switch)
    finish(tree, node := add(tree), *samples, **fields)
    return node


def test_only_a_gain_beyond_noise_is_progress():
    noisy, clear = planted(), planted()
    for step in range(6):
        grow(noisy, 5 + step / 100, 4, 6)
        grow(clear, 5 + step, 5 + step, 5.1 + step)
    assert noisy.idea_state.stall_reason(1)
    assert not noisy.idea_state.stall_reason(3)  # a window is twice the width
    assert not clear.idea_state.stall_reason(1)


@pytest.mark.parametrize(("step", "is_stalled"), [(0.004, True), (0.006, False), (-0.1, False)])
def test_without_a_metric_the_span_of_the_scores_decides(step, is_stalled):
    tree = planted(Experiment(text="x"))
    for number in range(5):
        assert not tree.idea_state.stall_reason(1)
        grow(tree, scientific_score=0.6 + number * step)
    assert bool(tree.idea_state.stall_reason(1)) is is_stalled


def test_a_sub_experiment_starts_afresh_and_gets_the_next_window():
    tree = planted()
    for value in (9, 2, 2, 2, 2, 2):
        grow(tree, value)
    branch = [grow(tree, value) for value in (3, 4, 5, 6, 10)]
    assert (branch[0].parent_id, branch[0].required_label) == (ROOT, "draft")
    assert [node.idea for node in branch] == [1] * 5
    assert [node.parent_id for node in branch[1:]] == [node.id for node in branch[:-1]]


def test_the_rule_stops_after_five_switches():
    tree = planted()
    for _ in range(60):
        grow(tree, 1)
    assert [decision.opened for decision in tree.idea_state.decisions] == [[1], [2], [3], [4], [5]]
    assert tree.idea_state.stall_reason(1)


def test_the_rule_stops_at_a_recursion_depth_of_three():
    tree = planted()
    for _ in range(60):
        grow(tree, 1 + len(tree.idea_state.decisions))  # each new idea takes the lead, and stalls
    assert tree.idea_state.generations == {0: 0, 1: 1, 2: 2, 3: 3}


def test_a_fanout_shares_the_window():
    tree = planted()
    fanout = {"action": "fanout", "by": "judge", "reason": "", "opened": [1, 2, 3], "slots": 6}
    tree.apply(events.LineageDecided(**fanout))
    assert [add(tree).idea for _ in range(7)][:6] == [1, 2, 3, 1, 2, 3]
    assert not any(decisions.is_overtaken(tree, node) for node in tree.nodes.values())


def test_chaining_prefers_data_to_score_and_gives_up_in_time():
    tree = planted(claims=[FIT])
    best, holder = add(tree), add(tree)
    finish(tree, best, 9, names=["m"])
    finish(tree, holder, 2, names=["m", "sizes", "times"])
    chained = add(tree)
    assert (chained.parent_id, chained.inherited) == (
        holder.id,
        {holder.id: ["sizes", "times"]},
    )
    assert add(tree).parent_id == best.id  # one at a time
    finish(tree, chained, failure="measurement")
    later = [grow(tree, failure="measurement") for _ in range(4)]
    assert [bool(node.inherited) for node in later] == [True, True, False, False]
    assert tree.evidence.statuses()[0].missing == ["slope"]


def test_evidence_counts_only_within_a_sound_lineage():
    tree = planted(claims=[FIT.model_copy(update={"computed": False})])
    data, sibling = add(tree), add(tree)
    finish(tree, data, 9, names=["sizes", "times"])
    finish(tree, sibling, 2, names=["slope"])
    finish(tree, add(tree), failure="disqualified", names=["slope"])
    assert tree.evidence.uncovered
    finish(tree, child := add(tree), 10, names=["slope"])
    assert tree.evidence.statuses()[0].node_id == child.id

    refuted = [Contender(node_id=child.id, cause="It fails now.")]
    tree.apply(events.ConfirmationOpened(id="c", node_ids=[child.id]))
    found = Confirmation(hostname="", contenders=refuted, winner=None)
    tree.apply(events.ConfirmationFinished(id="c", confirmation=found))
    assert tree.evidence.uncovered


def test_a_far_ancestor_stays_in_view_once_it_was_pointed_to():
    tree = planted(claims=[FIT])
    holder = grow(tree, 2, names=["m", "sizes", "times"])
    for value in range(3, 50):
        last = grow(tree, value, names=["m"])
    shown = decisions.shown_ancestors(tree, last)
    assert holder.id in shown
    assert len(shown) < last.depth
