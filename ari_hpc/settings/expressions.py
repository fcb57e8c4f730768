"""Conditions on measurements, such as `max_error < 1e-6`. They never reach Python's `eval`."""

import ast
import math
import statistics
from collections.abc import Mapping

from simpleeval import InvalidExpression, SimpleEval

MAX_LENGTH = 500

_FUNCTIONS = {
    "mean": statistics.fmean,
    "geomean": statistics.geometric_mean,
    "sum": math.fsum,
    "min": min,
    "max": max,
    "abs": abs,
    "sqrt": math.sqrt,
}
_TRUTH = {"true": 1.0, "false": 0.0}
_SYNTAX = (
    *(ast.Expression, ast.Constant, ast.Name, ast.Load, ast.Call, ast.IfExp),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.USub, ast.UAdd, ast.Not, ast.BoolOp, ast.And, ast.Or),
    *(ast.Compare, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
)


def checked(expression: str) -> str:
    """The expression in its plain spelling. Raises ValueError if it is not one."""
    expression = expression.replace("≤", "<=").replace("≥", ">=").strip()
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"keep it under {MAX_LENGTH} characters")
    try:
        allowed = all(map(_is_allowed, ast.walk(ast.parse(expression, mode="eval"))))
    except SyntaxError:
        allowed = False
    if not allowed:
        raise ValueError(
            "write a condition like `max_error < 1e-6`, from names, numbers, arithmetic and "
            f"{', '.join(_FUNCTIONS)}; quote it if it holds a comma"
        )
    return expression


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id in _FUNCTIONS
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float)
    return isinstance(node, _SYNTAX)


def names_in(expression: str) -> list[str]:
    nodes = list(ast.walk(ast.parse(expression, mode="eval")))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}
    return sorted(names - _TRUTH.keys())


def holds(expression: str, values: Mapping[str, float | list[float]]) -> bool:
    """Raises ValueError if the measurements do not fit the expression."""
    if missing := [name for name in names_in(expression) if name not in values]:
        raise ValueError(f"`{missing[0]}` was not measured")
    evaluator = SimpleEval(names={**_TRUTH, **values}, functions=_FUNCTIONS)
    # Python would take `[9, 9] != 0` or a bare list for true, whatever its numbers.
    tree = ast.parse(expression, mode="eval")
    arguments = {arg for call in ast.walk(tree) if isinstance(call, ast.Call) for arg in call.args}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(values.get(node.id), list):
            if node in arguments:
                continue
            raise ValueError(f"`{node.id}` is a list; use max({node.id}), min or mean")
    try:
        return bool(evaluator.eval(expression))
    except (ArithmeticError, TypeError, InvalidExpression) as error:
        raise ValueError(str(error)) from None
