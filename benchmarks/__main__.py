"""`python -m benchmarks [NAME …]`: the figures of docs/performance.md. Some need a Slurm."""

import compileall
import runpy
import sys

from tests.support.lab import REPOSITORY

# The last is run only when it is named: it takes twenty minutes.
NAMES = ["workload", "dispatch", "overheads", "scale", "quality", "commands", "real_model"]
OF_STAGES = ["memory_search", "gate_speed", "grading_speed"]

names, sys.argv[1:] = sys.argv[1:] or [*NAMES[:-1], *OF_STAGES], []
if unknown := set(names) - {*NAMES, *OF_STAGES}:
    sys.exit(f"There is no {min(unknown)}; choose from {', '.join([*NAMES, *OF_STAGES])}.")
for package in ("ari_hpc", "scheduler"):  # as an install does, and as the peers are
    compileall.compile_dir(REPOSITORY / package, quiet=1)
for name in names:
    print(f"\n## {name}", flush=True)
    runpy.run_module(f"benchmarks.{name}", run_name="__main__")
