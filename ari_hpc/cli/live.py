"""Shows a run while it goes on: as lines for `run`, and as a whole screen for `watch`."""

import math
import sys
import time
from bisect import bisect_right
from contextlib import suppress
from itertools import accumulate
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text
from rich.tree import Tree as Drawing

from ari_hpc.checkpoint.reader import RunReader
from ari_hpc.checkpoint.state import RunState
from ari_hpc.cli import terminal
from ari_hpc.domain.events import Event
from ari_hpc.search import confirming
from ari_hpc.search.node import Node
from ari_hpc.search.tree import Tree
from ari_hpc.text import one_line, printable
from ari_hpc.views import wording
from ari_hpc.views.status import Status, status_of
from ari_hpc.views.timeline import Timeline

CURVE_ROWS = 4
_BARS = " ▁▂▃▄▅▆▇█"
_MARKS = {
    "open": ("●", "green"),
    "retired": ("○", "green"),
    "failed": ("✗", "red"),
    "sterile": ("□", "dim"),
    "running": ("▶", "cyan"),
    "pending": ("·", "dim"),
}


class Progress:
    def __init__(self, *, events: bool = True) -> None:
        self._shows_events = events
        self._spinner = Spinner("dots")
        self._live = Live(self._spinner, console=Console(), transient=True, refresh_per_second=4)

    def __enter__(self) -> Self:
        if sys.stdout.isatty():
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, text: str) -> None:
        with suppress(OSError):  # a closed pipe or terminal is no reason to stop a search
            terminal.note(text)

    def on_event(self, event: Event, state: RunState) -> None:
        if self._shows_events and (line := wording.event_line(event, state)):
            with suppress(OSError):
                terminal.say(f"{time.strftime('%H:%M:%S')}  {line}")
        if self._live.is_started:
            tree = state.tree
            running = sum(work.task is not None for work in tree.unfinished.values())
            total = f"{tree.finished_count} of {tree.rules.max_total_nodes} nodes finished"
            self._spinner.text = Text(f"{total}, {running} running, {state.tokens.total:,} tokens")


def show_live(reader: RunReader) -> None:
    console, timeline = Console(), Timeline()
    reader.on_event = timeline.note
    with Live(console=console, screen=True, auto_refresh=False) as live:
        while (status := status_of(reader)).is_under_way:
            live.update(_frame(reader, timeline, status, *console.size), refresh=True)
            time.sleep(1)


def _frame(run: RunReader, timeline: Timeline, status: Status, width: int, height: int) -> Group:
    tree = run.tree
    shown = ("Run", "State", "Nodes", "Waiting", "Tokens", "Baseline", "Best")
    lines = [_line(f"{k:9}{text}") for k, text in wording.status_rows(status) if k in shown]
    if status.reason:
        lines.append(_line(status.reason))
    lines += [_slots(run, status, width), Text(), *_curve(tree, timeline, width), Text()]
    return Group(*lines, _branches(tree, max(height - len(lines) - 1, 3)))


def _line(text: str, style: str = "") -> Text:
    return Text(printable(one_line(text, 400) if "\n" in text else text), style, no_wrap=True)


def _slots(run: RunReader, status: Status, width: int) -> Text:
    busy = len({work.task for work in run.tree.unfinished.values()} - {None})
    counts = {"at work": busy, "idle": max(status.tasks["running"] - busy, 0)}
    counts["queued"] = status.tasks["queued"]
    scale = min(1, max(width - 50, 10) / max(sum(counts.values()), 1))
    looks = zip("█▒░", ("cyan", "yellow", "dim"), counts.values(), strict=True)
    bars = ((sign * math.ceil(count * scale), style) for sign, style, count in looks)
    words = ", ".join(f"{count} {name}" for name, count in counts.items())
    return Text.assemble("Slots    ", *bars, f" {words}", no_wrap=True)


def _curve(tree: Tree, timeline: Timeline, width: int) -> list[Text]:
    """Better is higher, whichever way the metric goes."""
    scored = [(c.seconds, tree.nodes[name].merit) for name, c in timeline.costs.items()]
    times = [seconds for seconds, merit in scored if merit is not None]
    best = [*accumulate((merit for _, merit in scored if merit is not None), max)]
    if len(best) < 2:
        return []
    columns, span = max(width - 14, 10), (best[-1] - best[0]) or 1
    moments = (times[0] + (scored[-1][0] - times[0]) * (n + 1) / columns for n in range(columns))
    shares = [(best[bisect_right(times, moment) - 1] - best[0]) / span for moment in moments]
    sign = tree.experiment.merit(1) if tree.experiment.metric else 1
    labels = {0: f"{sign * best[0]:.4g}", CURVE_ROWS - 1: f"{sign * best[-1]:.4g}"}
    eighths = [1 + round(share * (8 * CURVE_ROWS - 1)) for share in shares]
    return [
        Text.assemble(
            f"{labels.get(row, ''):>11} ",
            ("".join(_BARS[min(max(each - 8 * row, 0), 8)] for each in eighths), "green"),
        )
        for row in reversed(range(CURVE_ROWS))
    ]


def _branches(tree: Tree, rows: int) -> Drawing:
    """Draws as many nodes as fit: the best, those under way, and the newest, with ancestors."""
    best, chosen = confirming.best_node(tree), set[str]()
    lineage = [*tree.ancestors(best), best][-(rows // 2 + 1) :] if best else []
    running = [tree.nodes[name] for name in tree.unfinished if name in tree.nodes]
    chosen.update(node.id for node in lineage)
    for node in (*running[:rows], *[*tree.nodes.values()][: -rows - 1 : -1]):
        wanted = {each.id for each in (*tree.ancestors(node)[-3:], node)} - chosen
        chosen |= wanted if len(chosen) + len(wanted) <= rows else set()
    top, on_best = Drawing("", hide_root=True), {node.id for node in lineage}
    drawn: dict[str | None, Drawing] = {}
    for node in (node for node in tree.nodes.values() if node.id in chosen):
        drawn[node.id] = drawn.get(node.parent_id, top).add(_label(tree, node, node.id in on_best))
    return top


def _label(tree: Tree, node: Node, is_on_best: bool) -> Text:
    outcome = wording.outcome(node, tree.experiment.metric)
    words = _line(f" {node.id} {outcome}", "bold" if is_on_best else "")
    direction = _line(f"  {one_line(node.direction or '', 200)}", "dim")
    return Text.assemble(
        _MARKS[tree.kind_of(node)], words, direction, no_wrap=True, overflow="ellipsis"
    )
