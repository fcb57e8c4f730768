"""Python's garbage collector, set for our own processes and never for a program that imports us."""

import atexit
import gc


def collect_seldom() -> None:
    """Imports and a journal's fold make many objects that all stay, and looking at them is slow."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
