import pytest

from ari_hpc.settings.expressions import checked, holds

VALUES = {"error": 0.5, "valid": 1.0, "errors": [0.1, 0.9]}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("error < 1", True),
        ("0 ≤ error ≤ 0.4", False),
        ("valid == true and abs(error - 0.5) < 1e-9", True),
        ("max(errors) < 0.5", False),
        ("mean(errors) == 0.5", True),
    ],
)
def test_conditions(expression, expected):
    assert holds(checked(expression), VALUES) is expected


@pytest.mark.parametrize(
    "expression", ["__import__('os')", "error.real", "errors[0]", "'a' * 9", "error = 1", "(" * 400]
)
def test_what_is_not_a_condition_is_refused(expression):
    with pytest.raises(ValueError, match="write a condition"):
        checked(expression)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("speed > 1", "`speed` was not measured"),
        ("errors != 0", "is a list"),
        ("1 / (error - 0.5) > 0", "division"),
        ("9 ** 9 ** 9 ** 9 > 0", "."),
    ],
)
def test_a_condition_that_cannot_be_checked_does_not_pass(expression, message):
    with pytest.raises(ValueError, match=message):
        holds(checked(expression), VALUES)
