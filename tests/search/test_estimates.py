import random

import pytest

from ari_hpc.agents.axes import composite
from ari_hpc.domain.report import Contender, Repeat
from ari_hpc.search.estimates import conclude, estimate, means
from ari_hpc.settings.experiment import Experiment


def repeats(values):
    return [Repeat(seed=0, seconds=0, values={"m": value}) for value in values]


def confirmation(goal, **series):
    contenders = [Contender(node_id=name, repeats=repeats(v)) for name, v in series.items()]
    return conclude(contenders, "base", Experiment(text="x", metric="m", goal=goal), "host")


def test_students_interval():
    found = estimate([1, 2, 3, 4, 5])
    assert (found.low, found.mean, found.high) == pytest.approx((1.0368, 3, 4.9632), abs=1e-4)


def test_means_are_exact_and_lists_are_averaged_by_place():
    assert means(repeats([0.1] * 3)) == {"m": 0.1}
    assert means(repeats([[1.0, 2.0], [3.0, 6.0]])) == {"m": [2.0, 4.0]}


@pytest.mark.parametrize(("goal", "winner"), [("maximize", "high"), ("minimize", "low")])
def test_the_goal_decides_the_winner(goal, winner):
    found = confirmation(goal, high=[7.0, 7.0], low=[3.0, 3.0], base=[5.0, 5.0])
    assert (found.winner, found.gain.mean, found.gain_is_real) == (winner, 2, True)


def test_a_tie_goes_to_the_baseline():
    assert confirmation("maximize", new=[5.0, 5.0], base=[5.0, 5.0]).winner == "base"


@pytest.mark.parametrize(("effect", "least", "most"), [(0, 0, 0.04), (0.1, 0.95, 1)])
def test_noise_is_seldom_called_a_gain_and_a_gain_seldom_noise(effect, least, most):
    draw = random.Random(1)

    def claims_a_gain():
        means_of = {"a": effect, "b": 0, "c": 0, "base": 0}
        series = {
            name: [draw.gauss(mean, 0.02) for _ in range(5)] for name, mean in means_of.items()
        }
        return confirmation("maximize", **series).gain_is_real

    assert least <= sum(claims_a_gain() for _ in range(1000)) / 1000 <= most


@pytest.mark.parametrize(
    ("kind", "weights", "expected"),
    [
        ("arithmetic_mean", {}, 0.5),
        ("arithmetic_mean", {"a": 3}, 0.35),
        ("harmonic_mean", {}, 0.32),
        ("geometric_mean", {}, 0.4),
        ("weighted_min", {}, 0.2),
        ("weighted_min", {"a": 0.5}, 0.5),
        ("harmonic_mean", {"a": 0}, 0.8),
    ],
)
def test_composites(kind, weights, expected):
    assert composite(kind, {"a": 0.2, "b": 0.8}, weights) == pytest.approx(expected)


def test_an_axis_of_zero_is_floored():
    assert composite("harmonic_mean", {"a": 0, "b": 1}, {}) == pytest.approx(2 / 101)
