import os
import random


def limits():
    """Others for each seed, so that no answer can be learnt by heart."""
    draw = random.Random(int(os.environ["ARI_SEED"]))
    edges = [10, 11, 12, 49, 50, 121, 122]
    return edges + [draw.randrange(19_000, 20_000) for _ in range(2)]
