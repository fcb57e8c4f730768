"""Shows a run as it goes: a line for each event and, on a terminal, a live total below them."""

import sys
import time
from contextlib import suppress
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from ari_hpc.checkpoint.events import Event
from ari_hpc.cli import terminal
from ari_hpc.coordinator.state import RunState
from ari_hpc.operations import wording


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
