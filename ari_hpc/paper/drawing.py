"""Draws a chart for print. A model may choose among a few looks, but writes no code for it."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

from ari_hpc.paper.charts import Chart, Series
from ari_hpc.paper.numbers import shown
from ari_hpc.text import one_line, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's, which the colour-blind can tell apart; the markers do so in grey.
COLOURS, MARKERS = ("#0072B2", "#D55E00", "#009E73"), "os^"
LOGARITHMIC_FROM = 20  # times the smallest value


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
