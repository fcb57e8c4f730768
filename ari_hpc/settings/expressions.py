"""Conditions and formulas over measurements. They never reach Python's `eval`."""

import ast
import math
import operator
import re
import statistics
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

from simpleeval import InvalidExpression, SimpleEval

MAX_LENGTH = 500

Values = Mapping[str, float | list[float]]


class _Numbers(tuple[float, ...]):
    def __bool__(self) -> NoReturn:
        raise ValueError("a list is neither true nor false; compare it with something")


def _each(function: Callable[..., Any]) -> Callable[..., Any]:
    """Applies `function` to lists element by element. A single number goes with every element."""

    def apply(*operands: Any) -> Any:
        lengths = {len(each) for each in operands if isinstance(each, _Numbers)}
        if len(lengths) > 1:
            raise ValueError(f"the lists have {min(lengths)} and {max(lengths)} numbers")
        if not lengths:
            return function(*operands)
        columns = (each if type(each) is _Numbers else [each] * max(lengths) for each in operands)
        return _Numbers(map(function, *columns))

    return apply


def _everywhere(comparison: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    return lambda left, right: all(_flat(_each(comparison)(left, right)))


def _over_all(function: Callable[[list[float]], float]) -> Callable[..., float]:
    def apply(*operands: Any) -> float:
        if any(type(each) is bool for each in operands):  # `sum(errors > 0)` would not count them
            raise ValueError("a comparison is one truth, and cannot be summed up")
        return function([number for each in operands for number in _flat(each)])

    return apply


def _flat(value: Any) -> tuple[float, ...]:
    return value if isinstance(value, _Numbers) else (value,)


_FUNCTIONS = {
    "mean": _over_all(statistics.fmean),
    "geomean": _over_all(statistics.geometric_mean),
    "sum": _over_all(math.fsum),
    "min": _over_all(min),
    "max": _over_all(max),
    "abs": _each(abs),
    "sqrt": _each(math.sqrt),
}
_OPERATORS = {
    ast.Add: _each(operator.add),
    ast.Sub: _each(operator.sub),
    ast.Mult: _each(operator.mul),
    ast.Div: _each(operator.truediv),
    ast.Mod: _each(operator.mod),
    ast.Pow: _each(math.pow),  # in floats, which overflow at once where integers would grow
    ast.USub: _each(operator.neg),
    ast.UAdd: _each(operator.pos),
    ast.Not: operator.not_,
    ast.Lt: _everywhere(operator.lt),
    ast.LtE: _everywhere(operator.le),
    ast.Gt: _everywhere(operator.gt),
    ast.GtE: _everywhere(operator.ge),
    ast.Eq: _everywhere(operator.eq),
    ast.NotEq: _everywhere(operator.ne),
}
_SYNTAX = (
    *(ast.Name, ast.Load, ast.IfExp, ast.BinOp, ast.UnaryOp, ast.Compare),
    *(ast.BoolOp, ast.And, ast.Or, *_OPERATORS),
)
_TRUTH = {"true": 1.0, "false": 0.0}
_QUOTED = re.compile(r"`([^`]+)`")


def parsed(expression: str) -> ast.expr:
    """Raises ValueError for anything but arithmetic. A name like `GB/s` goes in backticks."""
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"keep it under {MAX_LENGTH} characters")
    quoted = {f"_quoted_{n}": name for n, name in enumerate(_QUOTED.findall(expression))}
    stand_ins = iter(quoted)
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        tree = ast.parse(_QUOTED.sub(lambda _: next(stand_ins), expression), mode="eval").body
        if all(map(_is_allowed, ast.walk(tree))):
            for node in ast.walk(tree):
                if isinstance(node, ast.Name):
                    node.id = quoted.get(node.id, node.id)
            return tree
    raise ValueError(
        "write a condition like `max_error < 1e-6`, from names, numbers, arithmetic and "
        f"{', '.join(_FUNCTIONS)}; quote it if it holds a comma"
    )


def checked(expression: str) -> str:
    """Validates the expression, and returns it with ≤ and ≥ spelt in ASCII."""
    expression = expression.replace("≤", "<=").replace("≥", ">=").strip()
    parsed(expression)
    return expression


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id in _FUNCTIONS
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float)
    return isinstance(node, _SYNTAX)


def is_condition(expression: str) -> bool:
    return any(isinstance(node, ast.Compare) for node in ast.walk(parsed(expression)))


def names_in(expression: str) -> list[str]:
    nodes = list(ast.walk(parsed(expression)))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}
    return sorted(names - _TRUTH.keys())


def holds(expression: str, values: Values) -> bool:
    """Evaluates a condition. A comparison with a list must hold for every element."""
    return bool(_evaluate(expression, values))


def compute(expression: str, values: Values) -> float | list[float]:
    result = _evaluate(expression, values)
    return list(map(float, result)) if isinstance(result, _Numbers) else float(result)


def _evaluate(expression: str, values: Values) -> Any:
    """Raises ValueError if the measurements do not fit the expression."""
    wanted = names_in(expression)
    if missing := [name for name in wanted if name not in values]:
        raise ValueError(f"`{missing[0]}` was not measured")
    names = {n: _Numbers(v) if isinstance(v, list) else v for n, v in values.items() if n in wanted}
    evaluator = SimpleEval(names=_TRUTH | names, functions=_FUNCTIONS, operators=_OPERATORS)
    try:
        result = evaluator.eval(expression, previously_parsed=parsed(expression))
        if all(map(math.isfinite, _flat(result))):
            return result
    except (ArithmeticError, TypeError, RecursionError, InvalidExpression) as error:
        raise ValueError(str(error)) from None
    raise ValueError("its value is not a finite number")
