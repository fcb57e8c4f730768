"""How a text can name a measurement: by its words, by their synonyms, or by a unit."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ari_hpc.gate.numbers import normalised
from ari_hpc.settings.experiment import Experiment


class Unit(NamedTuple):
    dimension: str
    factor: float


def _units(dimension: str, factors: dict[str, float]) -> dict[str, Unit]:
    return {name: Unit(dimension, f) for names, f in factors.items() for name in names.split()}


_PREFIXES = {"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
UNITS = {
    **_units(
        "time",
        {"ns nanosecond nanoseconds ナノ秒": 1e-9, "us microsecond microseconds マイクロ秒": 1e-6},
    ),
    **_units(
        "time", {"ms msec millisecond milliseconds ミリ秒": 1e-3, "s sec secs second seconds 秒": 1}
    ),
    **_units("time", {"minute minutes 分": 60, "h hour hours": 3600}),
    **_units("memory", {"bytes": 1, "kilobytes": 1e3, "megabytes": 1e6, "gigabytes": 1e9}),
    **_units("memory", {f"{p}b": f for p, f in _PREFIXES.items()}),
    **_units("memory", {f"{p}ib": 1024**n for n, p in enumerate(_PREFIXES, start=1)}),
    **_units("bandwidth", {f"{p}b/s {p}bs {p}bps": f for p, f in _PREFIXES.items()}),
    **_units("throughput", {f"{p}flop/s {p}flops/s {p}flops": f for p, f in _PREFIXES.items()}),
    **_units("energy", {"j joule joules": 1, "kj": 1e3, "kwh": 3.6e6}),
}
_SYNONYMS = {
    "time": "runtime duration walltime timing elapsed 時間",
    "latency": "latencies 遅延 レイテンシ",
    "accuracy": "acc accurate 精度 正解率",
    "error": "err 誤差",
    "loss": "損失",
    "memory": "mem footprint rss メモリ",
    "throughput": "flops スループット",
    "bandwidth": "traffic 帯域",
    "energy": "エネルギー",
    "score": "スコア",
    "max": "maximum maximal 最大",
    "min": "minimum 最小",
    "mean": "average avg 平均",
    "train": "training 訓練 学習",
    "val": "validation valid 検証",
    "test": "testing テスト",
    "num": "number n count",
    "radius": "radii 半径",
    "sum": "総和 合計",
    "iteration": "反復",
}
_CANONICAL = {word: head for head, words in _SYNONYMS.items() for word in words.split()}
JAPANESE_WORDS = [word for word in _CANONICAL if not word.isascii()]
# A text that gives a number for one of these means a measurement, whether or not there is one.
_LOWER_IS_BETTER = {
    "time",
    "latency",
    "error",
    "loss",
    "memory",
    "energy",
    "perplexity",
    "rmse",
    "mse",
    "residual",
}
_HIGHER_IS_BETTER = {
    "accuracy",
    "throughput",
    "bandwidth",
    "precision",
    "recall",
    "f1",
    "auc",
    "efficiency",
}
_WEAK = {"max", "min", "mean", "num", "total", "peak", "final", "median", "rate", "size", "sum"}
_CONTRASTS = {"train", "val", "test"}
_EMPTY = {
    "of",
    "per",
    "the",
    "in",
    "to",
    "at",
    "on",
    "by",
    "and",
    "vs",
    "over",
    "out",
    "best",
    "baseline",
}


def canonical(word: str) -> str:
    singular = (
        word[:-1] if len(word) > 3 and word.endswith("s") and not word.endswith("ss") else word
    )
    return _CANONICAL.get(word) or _CANONICAL.get(singular, singular)


@dataclass(frozen=True)
class Metric:
    name: str
    words: frozenset[str]
    unit: Unit | None
    family: str  # what else it may be called, where nothing has that word in its name
    better: int  # 1 if more is better, -1 if less is, 0 if that is not known

    @classmethod
    def named(cls, name: str, experiment: Experiment) -> "Metric":
        spaced = (
            name if normalised(name) in UNITS else re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", "_", name)
        )
        parts = [part for part in re.split(r"[_\s.()\[\]-]+", normalised(spaced)) if part]
        is_rate = "per" in parts or ("/" in name and not UNITS.keys() & parts)
        unit = None if is_rate else next((UNITS[p] for p in reversed(parts) if p in UNITS), None)
        words = {canonical(part) for part in parts if part not in UNITS and part not in _EMPTY}
        family = unit.dimension if unit else "throughput" if is_rate else ""
        family = family or next(
            (w for w in ("time", "memory", "bandwidth", "throughput", "energy") if w in words), ""
        )
        family = family or ("time" if "latency" in words else "")
        known = words | {family}
        better = 1 if known & (_HIGHER_IS_BETTER | {"speedup", "score"}) else 0
        if known & _LOWER_IS_BETTER:
            better -= 1
        if name == experiment.metric:
            better = int(experiment.merit(1))
        return cls(name, frozenset(words), unit, family, better)

    @property
    def faster(self) -> int:
        """Which way it goes when a program gets faster."""
        if self.family == "time":
            return -1
        return 1 if self.family in ("throughput", "bandwidth") or "speedup" in self.words else 0

    def scales(self, unit: Unit | None) -> list[float]:
        """What its values are multiplied by, to be in that unit."""
        if unit and self.unit:
            return [self.unit.factor / unit.factor]
        return [1 / unit.factor, 1] if unit and self.family == "time" else [1]


class Glossary:
    def __init__(self, names: Iterable[str], experiment: Experiment) -> None:
        self.metrics = [Metric.named(name, experiment) for name in names]
        self.by_name = {normalised(metric.name): metric for metric in self.metrics}
        self._words = {word for metric in self.metrics for word in metric.words if len(word) > 1}
        self._words |= _LOWER_IS_BETTER | _HIGHER_IS_BETTER | _CONTRASTS

    def knows(self, word: str) -> bool:
        return canonical(word) in self._words

    def meant_by(self, words: Sequence[str]) -> list[Metric] | None:
        """None if these words name no measurement; empty if they name one that was never taken."""
        said = {*map(canonical, words)}
        whole = [metric for metric in self.metrics if metric.words == said]
        heads = [word for word in map(canonical, words) if word not in _WEAK | _CONTRASTS]
        if whole or not heads:
            return whole or None
        found = self._having({*heads}) or self._having({heads[-1]})  # as in `memory bandwidth`
        if said & _CONTRASTS:
            found = [m for m in found if not m.words & _CONTRASTS or m.words & said & _CONTRASTS]
        return [metric for metric in found if (said - {*heads}) & metric.words] or found

    def _having(self, words: set[str]) -> list[Metric]:
        kin = {"latency": "time", "throughput": "bandwidth"}
        own = [metric for metric in self.metrics if words <= metric.words]
        related = [metric for metric in self.metrics if words <= metric.words | {metric.family}]
        distant = [m for m in self.metrics if {kin.get(word) for word in words} == {m.family}]
        return related if words == {"time"} else own or related or distant

    def on_the_split(self, metrics: list[Metric], words: set[str]) -> list[Metric]:
        """As in `on the test set, it is 93% accurate`."""
        splits = {*map(canonical, words)} & _CONTRASTS
        return [each for each in metrics if each.words & splits] or metrics

    def measured_in(self, unit: Unit) -> list[Metric]:
        return [metric for metric in self.metrics if metric.family == unit.dimension]
