"""The real coordinator and task loops in simulated time, and the commands on what they leave.

`python -m benchmarks.scale NODES WIDTH` simulates one run, in a process of its own.
"""

import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from benchmarks.bench import new_lab, say, timed
from tests.support.browser import QUIET, start_dashboard
from tests.support.lab import settings
from tests.support.scripted_model import ScriptedModel
from tests.support.simulator import Simulation

PAN = """async () => {
  const canvas = document.querySelector(".tree canvas"), began = performance.now();
  const { x, y, width, height } = canvas.getBoundingClientRect();
  for (let frame = 0; frame < 60; frame++) {
    const at = { clientX: x + width / 2, clientY: y + height / 2 };
    canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: frame < 30 ? -40 : 40, ...at }));
    await new Promise(requestAnimationFrame);
  }
  return (performance.now() - began) / 60;
}"""


def simulate(folder, nodes, width):
    model, operations = ScriptedModel(), [0]
    times = (lambda draw: 5), (lambda draw: 60 * draw.lognormvariate(0, 0.3))
    sizes = {"bfts__max_total_nodes": nodes, "bfts__max_parallel_nodes": width}
    run = Simulation(folder, pytest.MonkeyPatch(), model, *times, **sizes)

    def count(event, _):
        operations[0] += event == "open" or event.startswith("os.")

    sys.addaudithook(count)
    began = time.process_time()
    run.run()
    cpu, memory = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    figures = f"{1000 * cpu / nodes:.1f} ms and {operations[0] / nodes:.0f} file operations a node"
    say(f"{nodes:,} nodes on {width:,} slots", f"{figures}; {memory / 1024:.0f} MB")


def in_a_browser(lab):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, address = browser.new_page(), start_dashboard(lab, lab.checkpoint.name)

        def load(url):
            page.goto(url)
            page.locator(".node h2").wait_for()

        say("  the dashboard shows it, from a new server", f"{timed(load, address):.2f} s")
        say("  a frame while zooming", f"{page.evaluate(PAN):.0f} ms")
        report = (lab.checkpoint / "report.html").as_uri()
        say("  the report shows it", f"{timed(load, report):.2f} s")


def commands_on_a_large_run(lab):
    for words in (["status"], ["usage"], ["list", "2"], ["show", "2", "best"], ["report"]):
        say(f"  {' '.join(words)}", f"{min(timed(lab.call, *words) for _ in range(3)):.2f} s")
    if shutil.which("chromium"):
        in_a_browser(lab)
    began, given = time.time(), settings(10_001, 1, llm__context_tokens=8000)
    lab.start("resume", "--backend", "local", *given).wait()
    reserved = lab.events("node_reserved")[-1]
    say("  resume, to the next node's choice", f"{reserved['at'] - began:.2f} s")


if __name__ == "__main__" and sys.argv[1:]:
    simulate(Path(sys.argv[1]), *map(int, sys.argv[2:]))
elif __name__ == "__main__":
    for nodes, width in ((1000, 20), (10_000, 200), (100_000, 2000)):
        with new_lab() as lab:
            folder = lab.path / "checkpoints/20270101000000_simulated"
            command = [sys.executable, "-m", "benchmarks.scale", folder, nodes, width]
            subprocess.run([*map(str, command)], check=True)
            if nodes == 10_000:
                commands_on_a_large_run(lab)
