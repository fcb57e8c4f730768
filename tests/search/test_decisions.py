import pytest

from ari_hpc.domain import events
from ari_hpc.domain.report import Confirmation, Contender
from ari_hpc.search import confirming, decisions
from ari_hpc.search.node import ROOT, label_for
from ari_hpc.search.tree import Tree
from ari_hpc.settings.schema import MeasureSettings
from tests.support.trees import add, finish, grown


def test_a_node_is_overtaken_only_by_a_later_and_better_result():
    tree = grown([1.0], budget=9)
    worse, better, waiting = add(tree), add(tree), add(tree)
    finish(tree, worse, 0.5)
    assert not decisions.is_overtaken(tree, waiting)
    finish(tree, better, 2.0)
    assert decisions.is_overtaken(tree, waiting)
    assert not decisions.is_overtaken(tree, add(tree))


def test_a_gain_within_noise_does_not_retire_the_parent():
    tree = grown([], budget=9)
    finish(tree, add(tree), 1.0, 1.2, 0.8)
    finish(tree, add(tree), 1.1, 1.3, 0.9)
    assert ROOT in tree.frontier


@pytest.mark.parametrize(("agree", "repeats"), [(True, 1), (False, 3)])
def test_repeats_and_the_time_limit_follow_the_first_result(agree, repeats):
    tree = grown([], budget=9)
    assert decisions.repeats(tree, MeasureSettings()) == 3
    finish(tree, add(tree), 1.0, repeats_agree=agree, measuring_seconds=100)
    assert decisions.repeats(tree, MeasureSettings()) == repeats
    assert decisions.repeats(tree, MeasureSettings(repeats=5)) == 5
    assert decisions.measure_seconds(tree, MeasureSettings()) == 1000


def confirm(tree: Tree, refuted):
    opened = confirming.next_confirmation(tree, 2)
    tree.apply(opened)
    contenders = [Contender(node_id=n, cause="x" * (n in refuted) or None) for n in opened.node_ids]
    winner = next(each.node_id for each in contenders if not each.cause)
    found = Confirmation(hostname="h", contenders=contenders, winner=winner)
    tree.apply(events.ConfirmationFinished(id=opened.id, confirmation=found))
    return opened.node_ids


def test_the_runners_up_are_confirmed_when_the_leaders_do_not_hold():
    tree = grown([1.0, 2.0, 3.0, 4.0])
    assert confirm(tree, {"node_0003", "node_0002"}) == ["node_0003", "node_0002", ROOT]
    assert confirm(tree, set()) == ["node_0001", ROOT]
    assert confirming.next_confirmation(tree, 3) is None
    assert confirming.best_node(tree).id == "node_0001"


def test_confirmation_waits_for_the_whole_budget():
    assert confirming.next_confirmation(grown([1.0, 2.0], budget=3), 3) is None


def test_an_unknown_label_becomes_other():
    assert (label_for(" Ablation"), label_for("tune")) == ("ablation", "other")
