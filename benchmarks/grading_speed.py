"""`ors judge` on a rubric the size of PaperBench's largest, with a judge of fixed latency."""

from benchmarks.bench import new_lab, say, timed
from tests.support.graders import leaf, task, write_rubric
from tests.support.lab import settings, write_files
from tests.support.scripted_model import filled

LEAVES, LATENCY, CONCURRENCY = 1963, 0.5, 32

with new_lab(LATENCY, lambda request: filled({"evidence": "Nothing.", "met": False})) as lab:
    leaves = [leaf(f"word{number}") for number in range(LEAVES)]
    tasks = (task(f"part{at}", *leaves[at : at + 13]) for at in range(0, LEAVES, 13))
    rubric = write_rubric(lab.path / "rubric.json", *tasks)
    files = {f"part{number}.py": "x = step(x, rate)\n" * 200 for number in range(12)}
    write_files(lab.path / "submission", files | {"reproduce.log": "Done.\n"})
    words = ["--rubric", rubric, *settings(ors__concurrency=CONCURRENCY)]
    took, calls = timed(lab.call, "ors", "judge", "submission", *words), len(lab.model.requests)
say(f"{calls:,} calls in {took:.1f} s", f"{took / (LATENCY * calls / CONCURRENCY):.2f} × the limit")
