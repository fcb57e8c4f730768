"""One root and 32 children that sleep 110 s in all, with a model that answers in 0.3 s."""

import itertools
import json
import math
import random

from benchmarks.bench import DRIVERS, expect_successes, new_lab, peer, run_peer, say, timed
from tests.support.lab import FRONT_MATTER, write_files
from tests.support.scripted_model import completion, kind_of

LATENCY, CHILDREN = 0.3, 32
_draw = random.Random(1)
SLEEPS = [0, *(_draw.lognormvariate(math.log(2), 1) for _ in range(CHILDREN))]
# Only the search's own measurement sleeps. The peers have no confirmation to pay for.
EVALUATOR = '. ./solve.py; [ $ARI_SEED != 1 ] || sleep $SLEEP; echo "{\\"score\\": $VALUE}"'
OPENEVOLVE_EVALUATOR = """import runpy, time
def evaluate(path):
    program = runpy.run_path(path)
    time.sleep(program["SLEEP"])
    open("evaluated", "a").write(".")
    return {"combined_score": float(program["VALUE"])}
"""


def program(number):
    """Both Python and shell."""
    sleep = SLEEPS[number % len(SLEEPS)]
    return f"# EVOLVE-BLOCK-START\nSLEEP={sleep:.3f}\nVALUE={number}\n# EVOLVE-BLOCK-END\n"


def rewriter():
    numbers = itertools.count(1)

    def answer(request):
        is_asked = kind_of(request) in ("agent", "other") and len(request["messages"]) > 1
        if not is_asked:
            return None
        text = f"solve.py\n```python\n{program(next(numbers))}```"
        return completion({"content": text}, prompt_tokens=500, completion_tokens=50)

    return answer


def react(width):
    with new_lab(LATENCY) as lab:
        lab.model.script = lambda n: ["cat value.txt", f"echo {n} >value.txt", f"sleep {SLEEPS[n]}"]
        took = timed(lab.run, CHILDREN + 1, width)
        expect_successes(lab, CHILDREN + 1)
    return took


def rewrite(width, **settings):
    with new_lab(LATENCY, rewriter()) as lab:
        lab.describe(FRONT_MATTER + "\nagent: {mode: rewrite}\nideas: {count: 0}")
        lab.write({"start/solve.py": program(0), "evaluator/score.sh": EVALUATOR})
        took = timed(lab.run, CHILDREN + 1, width, **settings)
        expect_successes(lab, CHILDREN + 1)
    return took


def openevolve(width):
    with new_lab(LATENCY, rewriter()) as lab:
        config = {
            "diff_based_evolution": False,
            "llm": {"api_base": lab.model.url, "primary_model": "scripted"},
            "evaluator": {"parallel_evaluations": width, "cascade_evaluation": False},
        }
        files = {"solve.py": program(0), "score.py": OPENEVOLVE_EVALUATOR}
        write_files(lab.path, files | {"config.yaml": json.dumps(config)})
        command = [peer("openevolve") / "openevolve-run", *files, "--config", "config.yaml"]
        took = timed(run_peer, lab, *command, "--iterations", CHILDREN)
        assert len((lab.path / "evaluated").read_text()) == CHILDREN + 1
    return took


def shinka(width):
    with new_lab(LATENCY, rewriter()) as lab:
        write_files(lab.path, {"initial.py": program(0)})
        command = [peer("shinka-evolve") / "python", DRIVERS / "with_shinka.py", lab.model.url]
        took = timed(run_peer, lab, *command, width, CHILDREN + 1)
        assert len((lab.path / "evaluated").read_text()) >= CHILDREN + 1
    return took


if __name__ == "__main__":
    for slots in (4, 16):
        say(f"{slots} slots: ari-hpc, react", f"{react(slots):.1f} s")
        say(f"{slots} slots: ari-hpc, rewrite", f"{rewrite(slots):.1f} s")
        say("  with two loops a slot", f"{rewrite(2 * slots, slurm__loops_per_task=2):.1f} s")
        say(f"{slots} slots: OpenEvolve", f"{openevolve(slots):.1f} s")
        say(f"{slots} slots: ShinkaEvolve", f"{shinka(slots):.1f} s")
