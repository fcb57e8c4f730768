"""Chooses what the figures show, and draws them. Every point is a measurement.

A model may choose among a few looks, but writes no code for them.
"""

import io
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

from ari_hpc.checkpoint.science_data import NodeData, Reading, ScienceData
from ari_hpc.paper.numbers import shown
from ari_hpc.search import estimates
from ari_hpc.search.node import ROOT
from ari_hpc.text import one_line, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SERIES_FIGURES = 2
MAX_POINTS = 500

# Okabe and Ito's, which the colour-blind can tell apart; the markers do so in grey.
COLOURS, MARKERS = ("#0072B2", "#D55E00", "#009E73"), "os^"
LOGARITHMIC_FROM = 20  # times the smallest value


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
        each.style, each.errors = "faint", each.errors if len(each.x) <= 60 else []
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


class Look(BaseModel, frozen=True):
    scale: Literal["auto", "linear", "log"] = "auto"
    larger_text: bool = False
    taller: bool = False


def draw(
    chart: Chart, look: Look, kind: Literal["pdf", "png"], fonts: Sequence[Path] = ()
) -> bytes:
    import matplotlib
    from matplotlib import font_manager, ticker
    from matplotlib.figure import Figure

    labels = [chart.x_label, chart.y_label]
    families = ["DejaVu Sans"]
    for font in () if "".join(labels).isascii() else fonts:
        font_manager.fontManager.addfont(font)
        families.append(font_manager.FontProperties(fname=font).get_name())
    with matplotlib.rc_context():
        matplotlib.rcdefaults()  # a user's matplotlibrc must not change the bundle's bytes
        matplotlib.rcParams.update(
            {
                "font.size": 11 if look.larger_text else 9,
                "font.family": families,
                "pdf.fonttype": 42,
            }
        )
        figure = Figure(figsize=(5.4, 3.6 if look.taller else 2.6), layout="constrained")
        axes = figure.subplots()
        for number, series in enumerate(chart.series):
            _plot(axes, series, number)
        axes.set_xlabel(printable(one_line(chart.x_label, 70)), parse_math=False)
        axes.set_ylabel(printable(one_line(chart.y_label, 36)), parse_math=False)
        heights = [y for series in chart.series for y in series.y]
        if min(heights) > 0 and (
            look.scale == "log" or (look.scale == "auto" and _is_wide(heights))
        ):
            axes.set_yscale("log")
        if chart.categories:
            axes.set_xticks(range(len(chart.categories)), chart.categories)
            axes.set_xlim(-0.5, len(chart.categories) - 0.3)
            axes.margins(y=0.12)
            for x, y in zip(chart.series[0].x, chart.series[0].y, strict=True):
                axes.annotate(shown(y, 4), (x, y), (7, 0), textcoords="offset points", va="center")
        elif chart.kind == "series" and _is_geometric(chart.series[0].x):
            axes.set_xscale("log")
        elif all(x == int(x) for x in chart.series[0].x):
            axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.9", linewidth=0.6)
        axes.set_axisbelow(True)
        if len(chart.series) > 1:
            figure.legend(loc="outside upper center", ncols=len(chart.series), frameon=False)
        content = io.BytesIO()
        dateless = dict.fromkeys(
            ["CreationDate", "Creator", "Producer"] if kind == "pdf" else ["Software"]
        )
        figure.savefig(content, format=kind, dpi=150, metadata=dateless)
    return content.getvalue()


def _plot(axes: "Axes", series: Series, number: int) -> None:
    if series.style == "steps":
        axes.step(
            series.x,
            series.y,
            where="post",
            color="0.15",
            linewidth=1,
            label=series.label,
            zorder=1,
        )
        return
    is_faint = series.style == "faint"
    axes.errorbar(
        series.x,
        series.y,
        yerr=series.errors if any(series.errors) else None,
        label=series.label,
        color="0.6" if is_faint else COLOURS[number % len(COLOURS)],
        marker=MARKERS[number % len(MARKERS)],
        markersize=(3 if is_faint else 5) / (2 if len(series.x) > 100 else 1),
        linestyle="-" if series.style == "line" else "none",
        linewidth=1.2,
        elinewidth=0.9,
        capsize=2.5,
        zorder=2 if is_faint else 3,
    )


def _is_wide(values: Sequence[float]) -> bool:
    return max(values) >= LOGARITHMIC_FROM * min(values) > 0


def _is_geometric(values: Sequence[float]) -> bool:
    return _is_wide(values) and sorted(values)[len(values) // 2] < max(values) / 3
