"""Checks a packing in exact arithmetic: a tolerance would be a score to be had by overlapping."""

import json
import math
import sys
from fractions import Fraction
from itertools import combinations
from pathlib import Path

COUNT = 26


def is_number(value):
    return type(value) in (int, float) and math.isfinite(value)


def is_circle(value):
    return isinstance(value, list) and len(value) == 3 and all(map(is_number, value))


given = json.loads(Path("circles.json").read_text())
if not isinstance(given, list) or len(given) != COUNT or not all(map(is_circle, given)):
    sys.exit(f"circles.json must be a list of {COUNT} triples [x, y, radius] of finite numbers.")

circles = [tuple(map(Fraction, circle)) for circle in given]
for index, (x, y, radius) in enumerate(circles):
    if radius <= 0 or min(x, y, 1 - x, 1 - y) < radius:
        sys.exit(f"Circle {index} is not inside the square, or has no radius.")
for (i, (x1, y1, r1)), (j, (x2, y2, r2)) in combinations(enumerate(circles), 2):
    if (x1 - x2) ** 2 + (y1 - y2) ** 2 < (r1 + r2) ** 2:
        sys.exit(f"Circles {i} and {j} overlap.")

print(json.dumps({"sum_radii": float(sum(radius for _, _, radius in circles))}))
