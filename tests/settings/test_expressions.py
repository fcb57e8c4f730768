import pytest

from ari_hpc.settings.expressions import checked, compute, holds

VALUES = {"error": 0.5, "valid": 1.0, "errors": [0.1, 0.9], "sizes": [1.0, 2.0, 4.0], "GB/s": 8.0}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("error < 1", True),
        ("0 ≤ error ≤ 0.4", False),
        ("valid == true and abs(error - 0.5) < 1e-9", True),
        ("max(errors) < 0.5", False),
        ("mean(errors) == 0.5", True),
        ("errors < 0.5", False),
        ("0 < errors < 1", True),
        ("errors != 0.1", False),
        ("`GB/s` > 7 if valid else false", True),
    ],
)
def test_conditions(expression, expected):
    assert holds(checked(expression), VALUES) is expected


def test_arithmetic_goes_place_by_place():
    assert compute("`GB/s` / sizes + 1", VALUES) == [9, 5, 3]
    assert compute("geomean(sizes * sizes)", VALUES) == pytest.approx(4)
    assert compute("max(abs(-errors), error)", VALUES) == 0.9


@pytest.mark.parametrize(
    "expression",
    [
        *("__import__('os')", "error.real", "errors[0]", "'a' * 9", "error = 1", "(" * 400),
        *(
            "`open`(1)",
            "[x for x in errors]",
            "(lambda: 1)()",
            "max(*errors)",
            "min(errors, key=abs)",
        ),
        *("f'{error}'", "(x := 1)", "1 << 10 ** 9", "error\0", "`unclosed > 1"),
    ],
)
def test_what_is_not_a_condition_is_refused(expression):
    with pytest.raises(ValueError, match="write a condition"):
        checked(expression)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("speed > 1", "`speed` was not measured"),
        ("errors", "neither true nor false"),
        ("errors and error < 1", "neither true nor false"),
        ("sum(errors > 0.5) == 1", "cannot be summed"),
        ("errors + sizes > 0", "2 and 3 numbers"),
        ("1e308 * 10 - 1e308 * 10", "not a finite number"),
        ("1 / (error - 0.5) > 0", "division"),
        ("9 ** 9 ** 9 ** 9 > 0", "."),
    ],
)
def test_a_condition_that_cannot_be_checked_does_not_pass(expression, message):
    with pytest.raises(ValueError, match=message):
        holds(checked(expression), VALUES)
