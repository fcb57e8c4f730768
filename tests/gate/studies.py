"""Three made-up studies for the gate's corpus."""

from ari_hpc.checkpoint.science_data import NodeData, Reading, ScienceData
from ari_hpc.gate.gate import Gate
from ari_hpc.search.node import node_id
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.schema import ClaimGatePolicy

GOAL = "Use 4 threads and blocks of 64 rows, on 30000 inputs. 5 seeds, learning rate 0.01."
# The first name is the metric. Rows are a node, its parent and its values; the best is node 7.
TABLES = {
    "kernel": (
        "minimize",
        ["seconds", "GFlops/s", "GB/s", "max_error", "peak_memory_mb"],
        [
            (0, None, 0.6971, 3.42, 11.8, 2.4e-7, 1234.5),
            (3, 0, 0.2104, 11.33, 27.6, 1.2e-3, 1810.0),
            (5, 3, 0.9150, 2.61, 8.9, 5.6e-7, 640.2),
            (7, 3, 0.0205, 116.3, 94.1, 3.1e-7, 987.6),
        ],
    ),
    "learning": (
        "maximize",
        ["test_accuracy", "train_accuracy", "val_loss", "f1", "train_time_s", "latency_ms"],
        [
            (0, None, 0.8124, 0.8710, 0.592, 0.771, 412.0, 18.4),
            (3, 0, 0.8846, 0.9523, 0.431, 0.858, 655.0, 23.9),
            (5, 3, 0.7938, 0.9981, 0.874, 0.742, 1290.0, 41.2),
            (7, 3, 0.9312, 0.9654, 0.248, 0.917, 538.0, 12.7),
        ],
    ),
    "packing": (
        "maximize",
        ["sum_radii", "iterations", "binding_energy"],
        [
            (0, None, 1.8734, 12500.0, -4.02),
            (3, 0, 2.4109, 48200.0, -5.37),
            (5, 3, 2.2051, 3100.0, -3.66),
            (7, 3, 2.6358, 27400.0, -6.91),
        ],
    ),
}


def study(name, **fields):
    """Each value has five repeats, whose standard deviation is 2% of it. Node 4 failed."""
    goal, names, rows = TABLES[name]
    nodes = {node_id(4): NodeData(id=node_id(4), parent_id=node_id(0), failure="measurement")}
    for number, parent, *values in rows:
        readings = {
            metric: Reading(value=value, repeats=[value * k for k in (0.98, 0.98, 1, 1.02, 1.02)])
            for metric, value in zip(names, values, strict=True)
        }
        parent_id = None if parent is None else node_id(parent)
        nodes[node_id(number)] = NodeData(
            id=node_id(number), parent_id=parent_id, searched=readings
        )
    experiment = Experiment(text=GOAL, metric=names[0], goal=goal)
    own = {"metric": names[0], "best_id": node_id(7), "verdict": "improved"}
    return ScienceData(experiment=experiment, nodes=nodes, **own | fields)


def gate_for(data, **policy):
    return Gate(data, ClaimGatePolicy(**policy))
