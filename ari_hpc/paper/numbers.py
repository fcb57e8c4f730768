"""Writes measurements as a paper shows them, and fills in the writer's references to them."""

import math
import re
from collections.abc import Callable, Iterator

from ari_hpc.checkpoint.science_data import NodeData, Reading, ScienceData
from ari_hpc.domain.report import Estimate
from ari_hpc.gate.numbers import SUPERSCRIPTS
from ari_hpc.search.node import ROOT, node_id

_RAISED = str.maketrans("0123456789-+", SUPERSCRIPTS)
_REFERENCE = re.compile(r"`?\{\{([^{}]{1,300})\}\}`?( ?(?:%|×|x\b|times\b))?")
_FORMULAS: dict[str, tuple[Callable[[float, float], float], str]] = {
    "ratio": (lambda a, b: a / b, "×"),
    "difference": (lambda a, b: a - b, ""),
    "gain": (lambda a, b: 100 * (a - b) / abs(b), "%"),
    "reduction": (lambda a, b: 100 * (b - a) / abs(b), "%"),
}


def shown(value: float, digits: int = 3) -> str:
    """To so many significant digits, and never filled up with zeros that were not measured."""
    if value == int(value) and abs(value) < 1e9:
        return f"{int(value):,}".replace("-", "−")
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    if -4 <= int(exponent) < 6:
        return f"{value:,.{max(digits - 1 - int(exponent), 0)}f}".replace("-", "−")
    return f"{mantissa.replace('-', '−')}×10{str(int(exponent)).translate(_RAISED)}"


def mean_of(reading: Reading) -> str:
    """As far as its interval bears out, and with no spread to six digits."""
    if reading.interval:
        return _to_precision(reading.mean, reading.spreads[0])
    digits = len(f"{abs(reading.mean):.5e}".partition("e")[0].rstrip("0")) - 1
    return shown(reading.mean, max(digits, 2))


def ends(gain: Estimate) -> dict[str, str]:
    named = {"gain": gain.mean, "low": gain.low, "high": gain.high}
    return {name: _to_precision(value, gain.high - gain.mean) for name, value in named.items()}


def _to_precision(value: float, spread: float) -> str:
    own, noise = (math.floor(math.log10(abs(each) or 1e-300)) for each in (value, spread))
    return shown(value, min(max(own - noise + 2, 2), 6))


def with_interval(reading: Reading) -> str:
    return mean_of(reading) + (f" ± {shown(reading.spreads[0], 2)}" if reading.interval else "")


def fill_in(text: str, data: ScienceData) -> str:
    """A reference that leads nowhere stays, for the gate to find."""

    def filled(reference: re.Match[str]) -> str:
        try:
            number = resolve(reference[1], data)
        except (KeyError, ValueError, ArithmeticError):
            return reference[0]
        return number if number[-1] in "%×" else number + (reference[2] or "")

    return _REFERENCE.sub(filled, text)


def resolve(reference: str, data: ScienceData) -> str:
    """`best.seconds`, or a formula such as `ratio(baseline.seconds, node_7.seconds)`."""
    call = re.fullmatch(rf"\s*({'|'.join(_FORMULAS)})\((.+?),\s*(\w+\..+)\)\s*", reference)
    if not call:
        node, name = _operand(reference, data)
        return mean_of(node.readings[name])
    (first, name), (second, other) = _operand(call[2], data), _operand(call[3], data)
    both_confirmed = name in first.confirmed and other in second.confirmed
    a, b = (node.confirmed if both_confirmed else node.searched for node in (first, second))
    formula, sign = _FORMULAS[call[1]]
    return shown(formula(a[name].mean, b[other].mean)) + sign


def _operand(text: str, data: ScienceData) -> tuple[NodeData, str]:
    who, _, name = text.strip().partition(".")
    named = {"best": data.best_id, "baseline": ROOT}.get(who)
    return data.nodes[named or node_id(int(who.removeprefix("node_")))], name.strip("`")


def offered(data: ScienceData, names: list[str]) -> Iterator[tuple[str, str]]:
    """References that the writer is likely to want, each with what it stands for."""
    baseline = data.baseline if data.best_id != ROOT else None
    for name in names:
        yield f"best.{name}", f"{name} of the best variant"
        if baseline and name in baseline.readings:
            yield f"baseline.{name}", f"{name} of the baseline"
    if baseline and data.metric in baseline.readings and data.verdict != "within_noise":
        new, old = (node.readings[data.metric].mean for node in (data.best, baseline))
        best, start = f"best.{data.metric}", f"baseline.{data.metric}"
        if 0 < new < old:
            yield (
                f"ratio({start}, {best})",
                f"how many times lower the best variant's {data.metric} is",
            )
            yield f"reduction({best}, {start})", "the same, as a reduction"
        elif 0 < old < new:
            yield (
                f"ratio({best}, {start})",
                f"how many times higher the best variant's {data.metric} is",
            )
            yield f"gain({best}, {start})", "the same, as a gain"
