import pytest

from ari_hpc.search.significance import compare

FIRST, SECOND = [1.1, 2.3, 2.9, 4.2, 5.0], [2.0, 4.1, 4.4, 6.5, 9.3]


@pytest.mark.parametrize(
    ("test", "copies", "by_scipy"),
    [
        ("welch", 1, 0.17578086409523566),
        ("paired", 1, 0.020518988819729113),
        ("mann_whitney", 1, 0.30952380952380953),
        ("mann_whitney", 2, 0.10280766182629084),
    ],
)
def test_p_values(test, copies, by_scipy):
    assert compare(FIRST * copies, SECOND * copies, test).p_value == pytest.approx(by_scipy)
