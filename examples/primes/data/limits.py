import os
import random


def limits():
    """Others for each seed, from all of the goal's range, so that none can be learnt by heart."""
    draw = random.Random(int(os.environ["ARI_SEED"]))
    edges = [10, 11, 12, 49, 50, 121, 122, 30_000]
    bands = [(10, 300), (300, 3_000), (3_000, 12_000), (12_000, 21_000), (21_000, 30_000)]
    return edges + [draw.randrange(low, high) for low, high in bands]
