"""Student's t distribution. SciPy would add 140 MB to an install for it."""

from functools import cache


def p_value(t: float, freedom: float) -> float:
    """Two-sided."""
    import mpmath

    try:
        share = freedom / (freedom + t * t)
        return float(mpmath.betainc(freedom / 2, 0.5, 0, share, regularized=True))
    except ValueError:  # it is too near to zero to be computed
        return 0


@cache
def critical_value(error_rate: float, freedom: int) -> float:
    """The t that has this p-value."""
    low, high = 0.0, 1 / error_rate  # above even that of one degree of freedom
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if p_value(middle, freedom) > error_rate else (low, middle)
    return high
