"""Chooses what the figures show. Every point is a measurement."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Literal

from pydantic import BaseModel

from ari_hpc.science.data import NodeData, Reading, ScienceData
from ari_hpc.search import estimates
from ari_hpc.search.node import ROOT

MAX_SERIES_FIGURES = 2
MAX_POINTS = 500


class Series(BaseModel):
    label: str
    style: Literal["points", "faint", "line", "steps"] = "points"
    x: list[float]
    y: list[float]
    errors: list[float] = []  # half of each 95% interval


class Chart(BaseModel):
    name: str
    kind: Literal["comparison", "progress", "series"]
    x_label: str
    y_label: str
    series: list[Series]
    categories: list[str] = []  # in place of numbers along x


def short_name(node: NodeData) -> str:
    return "baseline" if node.id == ROOT else f"node {int(node.id.removeprefix('node_'))}"


def charts(data: ScienceData, compared: Sequence[NodeData]) -> Iterator[Chart]:
    if len(compared) > 1:
        yield comparison(data, compared, data.metric)
    if sum(data.metric in n.searched and n.ran_like(data.best) for n in data.nodes.values()) > 1:
        yield progress(data, data.metric)
    lists = {n: r.value for n, r in data.best.readings.items() if isinstance(r.value, list)}
    lists = {name: values for name, values in lists.items() if 2 < len(values) <= MAX_POINTS}
    rising = [name for name, values in lists.items() if all(a < b for a, b in pairwise(values))]
    # An axis is what no repeat changes, such as the sizes of a sweep.
    axis = next(
        (n for n in rising if len(lists) > 1 and data.best.readings[n].interval is None), None
    )
    for number, name in enumerate(
        [name for name in lists if name != axis][:MAX_SERIES_FIGURES], start=1
    ):
        along = axis if axis and len(lists[axis]) == len(lists[name]) else None
        yield _series(data, name, along, f"series{number}")


def comparison(data: ScienceData, nodes: Sequence[NodeData], metric: str) -> Chart:
    readings = [node.readings[metric] for node in nodes]
    return Chart(
        name="comparison",
        kind="comparison",
        x_label="",
        y_label=metric,
        series=[_points("", range(len(nodes)), readings)],
        categories=[*map(short_name, nodes)],
    )


def progress(data: ScienceData, metric: str) -> Chart:
    finished = enumerate(data.nodes.values(), start=1)
    measured = {at: n for at, n in finished if metric in n.searched and n.ran_like(data.best)}
    in_line = {node.id for node in data.lineage(data.best)}
    groups = {
        "best lineage": [at for at, node in measured.items() if node.id in in_line],
        "other nodes": [at for at, node in measured.items() if node.id not in in_line],
    }
    series = [
        _points(label, places, [measured[at].searched[metric] for at in places])
        for label, places in groups.items()
        if places
    ]
    for each in series[1:]:
        each.style, each.errors = "faint", each.errors * (len(each.x) <= 60)
    if metric == data.experiment.metric:
        better = max if data.experiment.goal == "maximize" else min
        leading = accumulate((node.searched[metric].mean for node in measured.values()), better)
        series.append(Series(label="best so far", style="steps", x=[*measured], y=[*leading]))
    return Chart(
        name="progress", kind="progress", x_label="nodes finished", y_label=metric, series=series
    )


def _points(label: str, places: Sequence[int], readings: list[Reading]) -> Series:
    return Series(
        label=label,
        x=[*places],
        y=[r.mean for r in readings],
        errors=[r.spreads[0] for r in readings],
    )


def _series(data: ScienceData, name: str, along: str | None, file: str) -> Chart:
    series = []
    for node in {n.id: n for n in (data.best, data.baseline) if n}.values():
        y, x = (
            node.readings[each].value if each in node.readings else None
            for each in (name, along or name)
        )
        if isinstance(y, list) and isinstance(x, list) and len(x) == len(y):
            rows = [
                row
                for row in node.readings[name].repeats
                if isinstance(row, list) and len(row) == len(y)
            ]
            intervals = map(estimates.estimate, zip(*rows, strict=True)) if len(rows) > 1 else ()
            errors = [interval.high - interval.mean for interval in intervals]
            places = x if along else [*range(1, len(y) + 1)]
            series.append(
                Series(label=short_name(node), style="line", x=places, y=y, errors=errors)
            )
    return Chart(
        name=file, kind="series", x_label=along or "place in the list", y_label=name, series=series
    )
