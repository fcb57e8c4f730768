"""Runs in ShinkaEvolve's own environment: MODEL_URL WIDTH PROGRAMS."""

import os
import sys
from pathlib import Path

from shinka.core import EvolutionConfig, ShinkaEvolveRunner
from shinka.database import DatabaseConfig
from shinka.launch import LocalJobConfig

EVALUATOR = """import json, os, runpy, sys, time
program, results = runpy.run_path(sys.argv[2]), sys.argv[4]
time.sleep(program["SLEEP"])
os.makedirs(results, exist_ok=True)
json.dump({"combined_score": program["VALUE"]}, open(f"{results}/metrics.json", "w"))
json.dump({"correct": True, "error": None}, open(f"{results}/correct.json", "w"))
open("evaluated", "a").write(".")
"""

url, width, programs = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
Path("evaluate.py").write_text(EVALUATOR)
os.cpu_count = lambda: 64  # it would cap its width at the count of cores
evolution = EvolutionConfig(
    num_generations=programs,
    patch_types=["full"],
    patch_type_probs=[1.0],
    llm_models=[f"local/scripted@{url}"],
    embedding_model=None,
    meta_rec_interval=None,
    results_dir="results",
)
widths = {"max_evaluation_jobs": width, "max_proposal_jobs": width}
ShinkaEvolveRunner(evolution, LocalJobConfig(), DatabaseConfig(), verbose=False, **widths).run()
