"""Compares the rod with the closed form of its steps: a binomial average of the first state."""

import array
import json
import math
import os
import random
from pathlib import Path

POINTS, STEPS = 240_000, 200
seed = int(os.environ["ARI_SEED"])
weights = [math.comb(2 * STEPS, k) / 4**STEPS for k in range(2 * STEPS + 1)]


def first_state(i):
    """Mirrored, with the other sign, about the cold ends."""
    if i < 0:
        return 0 if i == -1 else -first_state(-2 - i)
    if i >= POINTS:
        return 0 if i == POINTS else -first_state(2 * POINTS - i)
    return (i + seed) ** 2 % 1_000_003 / 1_000_003


def exact(i):
    return math.fsum(w * first_state(i + k - STEPS) for k, w in enumerate(weights))


rod = array.array("d", Path("rod.bin").read_bytes())
if len(rod) != POINTS or not all(map(math.isfinite, rod)):
    raise SystemExit(f"rod.bin must hold {POINTS} finite doubles.")
seams = [POINTS * part // 48 + side for part in range(1, 48) for side in (-1, 0)]
points = [0, POINTS - 1, *seams, *random.sample(range(POINTS), 500)]
error = max(abs(rod[i] - exact(i)) for i in points)
print(json.dumps({"seconds": float(os.environ["ARI_RUN_SECONDS"]), "max_error": error}))
