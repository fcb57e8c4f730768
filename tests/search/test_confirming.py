import random

import pytest

from ari_hpc.domain import events
from ari_hpc.domain.report import Contender, Repeat
from ari_hpc.search import confirming, estimates
from ari_hpc.search.node import ROOT, is_same
from tests.support.trees import EXPERIMENT, add, finish, grown


def confirm(tree, fresh, count=3):
    """To the end. `fresh(number)` is a node's value on a new seed, or None if it fails there."""
    rounds = []
    while opened := confirming.next_confirmation(tree, count):
        tree.apply(opened)
        contenders = [Contender(node_id=name) for name in opened.node_ids]
        for each in contenders:
            values = [fresh(int(each.node_id[5:])) for _ in range(5)]
            if None in values:
                each.cause = "It crashed."
            else:
                each.repeats = [Repeat(seed=0, seconds=0, values={"m": float(v)}) for v in values]
        found = estimates.conclude(contenders, ROOT, EXPERIMENT, "host")
        tree.apply(events.ConfirmationFinished(id=opened.id, confirmation=found))
        rounds.append([int(name[5:]) for name in opened.node_ids])
    return rounds


def outcome(tree):
    return int(confirming.best_node(tree).id[5:]), confirming.verdict(tree)


@pytest.mark.parametrize("lucky", [None, 0, 2])
def test_it_goes_down_the_ranking_for_as_long_as_a_node_could_win(lucky):
    tree = grown([1, 3, 5, *range(10, 30)])
    rounds = confirm(tree, lambda n: [1, 3, 5][n] if n < 3 else lucky)
    assert outcome(tree) == (2, "improved")
    assert len(rounds) >= 7
    assert max(map(len, rounds)) == 4


def test_a_runner_up_comes_back_when_the_winner_falls_in_a_later_round():
    tree, leaders_values = grown([1, 10, 11, 12, 13]), iter([9.5] * 5)
    confirm(tree, lambda n: next(leaders_values, None) if n == 4 else [1, 2, 8, 9][n])
    assert outcome(tree) == (3, "improved")


def test_one_round_is_enough_when_the_leader_holds_on_a_slower_machine():
    tree = grown(range(1, 30))
    assert len(confirm(tree, lambda n: (n + 1) / 2)) == 1
    assert outcome(tree) == (28, "improved")


def test_equal_nodes_under_noise_cost_few_further_rounds():
    draw, rounds = random.Random(1), []
    for _ in range(30):
        tree = grown([], budget=50)
        for _ in range(50):
            finish(tree, add(tree), *(draw.gauss(10, 0.5) for _ in range(3)))
        rounds.append(len(confirm(tree, lambda n: draw.gauss(10, 0.5))))
    assert sum(rounds) / len(rounds) < 2


@pytest.mark.parametrize(
    ("first", "again", "expected"),
    [(3, 3, (0, "baseline_is_best")), (20, 3, (0, "baseline_is_best")), (20, 20, (1, "confirmed"))],
)
def test_a_baseline_that_fails_later_is_beaten_only_by_a_better_node(first, again, expected):
    tree = grown([10, first])
    confirm(tree, lambda n: again if n else None)
    assert outcome(tree) == expected


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("values", [[0.3 + 0.2 + 0.1, 0.1 + 0.2 + 0.3], [0.3 - 0.1 - 0.2, 0]])
def test_a_rounding_error_is_no_gain(values, count):
    tree = grown(values)
    confirm(tree, values.__getitem__, count)
    assert outcome(tree) == (0, "baseline_is_best")


def test_small_differences_and_small_units_are_not_rounding():
    assert not is_same(2.635977, 2.635983)
    assert not is_same(1.6e-19, 3.2e-19)


def test_what_a_confirmation_found_outlasts_more_budget():
    tree = grown([1, 5, 98, 99])
    confirm(tree, [1, 5, 0, None].__getitem__)
    tree.rules = tree.rules.model_copy(update={"max_total_nodes": 5})
    finish(tree, add(tree), 2)
    assert outcome(tree) == (1, "unconfirmed")
    assert tree.nodes["node_0003"].status == "failed"
    assert "It crashed." in tree.nodes["node_0003"].failure[1]


def test_a_round_that_the_cluster_cut_short_confirms_nothing():
    tree = grown([1, 5, 6, 99])
    opened = confirming.next_confirmation(tree, 1)
    assert opened.node_ids == ["node_0003", ROOT]
    tree.apply(opened)
    tree.apply(events.ConfirmationFinished(id=opened.id, confirmation=None))
    assert confirming.next_confirmation(tree, 1) is None
    assert outcome(tree) == (3, "unconfirmed")


def test_results_from_unlike_machines_are_ranked_by_their_ratio_to_the_baseline():
    tree = grown([10, 12], budget=3)
    finish(tree, fast := add(tree), 14, machine="twice as fast", baseline_on_host=20)
    assert (fast.merit, tree.leaders(1)[0].id) == (7, "node_0001")
