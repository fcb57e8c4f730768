"""The dashboard, started as a user starts it, and a real Chromium."""

import re

from tests.support.lab import eventually

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def start_dashboard(lab, *words):
    """Returns the address that it prints."""
    log = lab.path / "output.log"
    before = len(log.read_text()) if log.exists() else 0
    lab.start("web", *words)
    return eventually(lambda: re.search(r"http://\S+(?=\n)", log.read_text()[before:]))[0]


def click_node(page, node):
    """With the mouse, where the tree has drawn it."""
    where = "id => (p => p?.left && [p.left, p.top])(view.tab.map.places.find(p => p.id === id))"
    x, y = eventually(lambda: page.evaluate(where, node))
    page.locator(".tree canvas").click(position={"x": x, "y": y})
