"""Reads what the candidate wrote, and never runs its code."""

import json
import math
from pathlib import Path

coefficients = [float(number) for number in json.loads(Path("coefficients.json").read_text())]
if not all(map(math.isfinite, coefficients)):
    raise SystemExit("A coefficient is not a finite number.")


def polynomial(x):
    return math.fsum(c * x**power for power, c in enumerate(coefficients))


errors = [abs(polynomial(step / 1000) - math.exp(step / 1000)) for step in range(-1000, 1001)]
print(json.dumps({"max_error": max(errors), "terms": len(coefficients)}))
