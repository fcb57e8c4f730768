"""Search quality on seeded landscapes, in simulated time, by the search's own rules.

A node's time is log-normal with a mean of 1. What counts is the true value of the best of the three
leaders, as after a confirmation.
"""

import heapq
import math
import random
import statistics
from dataclasses import dataclass
from functools import cache

from ari_hpc.domain import events
from ari_hpc.search import decisions
from ari_hpc.search.node import ROOT, node_id
from ari_hpc.search.tree import Tree
from ari_hpc.settings.schema import BftsSettings
from tests.support.trees import EXPERIMENT

BITS, SEEDS, NODES = 96, 30, 256
LABELS = ("improve", "improve", "improve", "draft", "ablation")


@cache
def _contribution(place, pattern):
    return random.Random(place * 32 + pattern).random()


def rugged(genes):
    """An NK landscape with K = 4."""
    ring = genes | genes << BITS
    return statistics.fmean(_contribution(place, ring >> place & 31) for place in range(BITS))


def deceptive(genes):
    """Traps of three bits, whose slope leads away from their best."""
    ones = ((genes >> place & 7).bit_count() for place in range(0, BITS, 3))
    return statistics.fmean(1 if count == 3 else (2 - count) / 3 for count in ones)


def smooth(genes):
    return genes.bit_count() / BITS


@dataclass(frozen=True)
class Landscape:
    name: str
    value: object
    noise: float = 0
    failures: float = 0.05


LANDSCAPES = [
    Landscape("rugged", rugged),
    Landscape("deceptive", deceptive),
    Landscape("noisy", smooth, noise=0.02),
    Landscape("failing", smooth, failures=0.5),
]


class Trial:
    def __init__(self, landscape, seed, nodes, **rules):
        self.landscape, self.draw = landscape, random.Random(seed)
        self.tree = Tree(BftsSettings(max_total_nodes=nodes, **rules), EXPERIMENT)
        self.genes, self.running, self.now, self.curve = {}, [], 0.0, []
        self._begin(decisions.next_expansion(self.tree, slot_is_free=True))
        self._finish_next()

    def search(self, width, *, in_rounds=False, from_root=False, until=math.inf):
        """Returns the time, the nodes finished and the gain over the start, after each node."""
        while (self.tree.budget_left or self.running) and self.now < until:
            may_begin = not (in_rounds and self.running)
            while may_begin and self.tree.budget_left and len(self.running) < width:
                draft = events.NodeReserved(id=node_id(self.tree.ids_used), parent_id=ROOT)
                self._begin(
                    draft if from_root else decisions.next_expansion(self.tree, slot_is_free=True)
                )
            self._finish_next()
        return self.curve

    def _begin(self, reserved):
        draw, label = self.draw, reserved.required_label or self.draw.choice(LABELS)
        self.tree.apply(reserved)
        self.tree.apply(events.NodePlanned(id=reserved.id, label=label, direction="go"))
        genes = self.genes[reserved.parent_id] if reserved.parent_id else draw.getrandbits(BITS)
        if reserved.parent_id and label != "debug":  # a repair keeps the idea
            genes ^= draw.randrange(1, 8) << 3 * draw.randrange(BITS // 3)
        self.genes[reserved.id] = genes
        seconds = draw.lognormvariate(-0.5, 1) if reserved.parent_id else 0
        heapq.heappush(self.running, (self.now + seconds, reserved.id))

    def _finish_next(self):
        self.now, name = heapq.heappop(self.running)
        landscape, draw = self.landscape, self.draw
        true = landscape.value(self.genes[name])
        result = events.Result(samples=[draw.gauss(true, landscape.noise) for _ in range(3)])
        if name != ROOT and draw.random() < landscape.failures:
            result = events.Result(failure="measurement")
        self.tree.apply(events.NodeFinished(id=name, result=result))
        if name == ROOT:
            self.start, self.leaders = true, []
        if merit := self.tree.nodes[name].merit:
            self.leaders = heapq.nlargest(3, [*self.leaders, (merit, true)])
        gain = max(value for _, value in self.leaders) - self.start
        self.curve.append((self.now, gain))


def curves(landscape, width, nodes=NODES, rules=None, **how):
    trials = (Trial(landscape, seed, nodes, **rules or {}) for seed in range(SEEDS))
    return [trial.search(width, **how) for trial in trials]


def final_gain(runs):
    return statistics.fmean(curve[-1][1] for curve in runs)


def time_to_reach(runs, gain):
    """When the mean over the seeds first gets there."""
    steps = sorted((at, seed, value) for seed, curve in enumerate(runs) for at, value in curve)
    latest = [0.0] * len(runs)
    for at, seed, value in steps:
        latest[seed] = value
        if statistics.fmean(latest) >= gain - 1e-12:
            return at
    return math.inf


def against_rounds():
    print(f"Rounds of four with {NODES} nodes are 100%: our gain with as many nodes, and the share")
    print("of their time in which we reach their result when the budget of nodes is open.")
    for landscape in LANDSCAPES:
        rounds = curves(landscape, 4, in_rounds=True)
        gain, wall = final_gain(rounds), statistics.fmean(curve[-1][0] for curve in rounds)
        cells = [f"best-of-N {final_gain(curves(landscape, 4, from_root=True)) / gain:.0%}"]
        for width, patience in {4: 0.8, 16: 0.35, 64: 0.2, 256: 0.15}.items():
            open_ended = curves(landscape, width, 10**6, until=wall * patience)
            share = time_to_reach(open_ended, gain) / wall
            cells.append(
                f"width {width}: {final_gain(curves(landscape, width)) / gain:.0%}, {share:.2f}"
            )
        print(f"{landscape.name:10}", " | ".join(cells), flush=True)


def among_settings():
    print("The gain of other settings against the defaults', at widths 4 and 16.")
    choices = [
        *({"frontier_score": name} for name in ("scientific_only", "depth_penalized", "ucb_like")),
        *({"max_expansions_per_node": most} for most in (2, 8, 16)),
    ]
    cases = [(landscape, width) for landscape in LANDSCAPES for width in (4, 16)]
    usual = [final_gain(curves(*case)) for case in cases]
    for rules in choices:
        shares = (
            final_gain(curves(*c, rules=rules)) / u for c, u in zip(cases, usual, strict=True)
        )
        print(f"{rules!s:42}", *(f"{share:5.0%}" for share in shares), flush=True)


if __name__ == "__main__":
    against_rounds()
    among_settings()
