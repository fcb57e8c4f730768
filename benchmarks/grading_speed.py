"""Times `ors judge` against a scripted judge of fixed latency: RUBRIC [LATENCY [CONCURRENCY]]."""

import sys
import tempfile
import time
from pathlib import Path

from tests.support.lab import Lab, settings, write_files
from tests.support.scripted_model import ScriptedModel, filled

rubric, latency, concurrency = (*sys.argv[1:], *["0.5", "32"][len(sys.argv) - 2 :])
model = ScriptedModel()


def answer(_):
    model.requests[-1] = None  # they would fill the memory
    time.sleep(float(latency))
    return filled({"evidence": "Nothing.", "met": False})


model.intercept = answer
with tempfile.TemporaryDirectory() as folder:
    lab = Lab(Path(folder), model)
    files = {f"part{number}.py": "x = step(x, rate)\n" * 200 for number in range(12)}
    write_files(lab.path / "submission", files | {"reproduce.log": "Done.\n"})
    began = time.perf_counter()
    words = ["--rubric", Path(rubric).absolute(), *settings(ors__concurrency=concurrency)]
    lab.call("ors", "judge", "submission", *words)
    took = time.perf_counter() - began
limit = float(latency) * len(model.requests) / int(concurrency)
print(f"{len(model.requests)} calls in {took:.1f} s: {took / limit:.2f} times {limit:.1f} s")
