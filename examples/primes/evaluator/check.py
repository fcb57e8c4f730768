"""Checks the answers. The time is the harness's own, of the whole `run` stage."""

import json
import math
import os
import runpy
from pathlib import Path

limits = runpy.run_path("/data/limits.py")["limits"]()
primes = [n for n in range(2, max(limits)) if all(n % d for d in range(2, math.isqrt(n) + 1))]
expected = [sum(prime < limit for prime in primes) for limit in limits]
answers = json.loads(Path("answers.json").read_text())
wrong = sum(given != right for given, right in zip(answers, expected, strict=True))
print(json.dumps({"seconds": float(os.environ["ARI_RUN_SECONDS"]), "wrong_answers": wrong}))
