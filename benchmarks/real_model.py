"""ari-hpc and OpenEvolve on examples/primes, with the embedded model, at equal tokens.

Each is stopped once it has spent them. The best program that it had by then is timed afterwards,
by the same evaluator, in a sandbox.
"""

import json
import os
import subprocess
import sys
import time
import urllib.request

from benchmarks.bench import DRIVERS, new_lab, peer, say
from tests.support.lab import REPOSITORY, eventually, settings, write_files

TOKENS, SEEDS = 5000, (1, 2, 3)
EXAMPLE = REPOSITORY / "examples/primes"
OPENEVOLVE_EVALUATOR = f"""import json, subprocess
def evaluate(path):
    command = [{sys.executable!r}, {str(DRIVERS / "time_primes.py")!r}, path]
    seconds = json.loads(subprocess.check_output(command))
    open("results.jsonl", "a").write(json.dumps([seconds, open(path).read()]) + "\\n")
    return {{"combined_score": 1 / seconds if seconds else 0.0}}
"""


class Meter:
    """Stands between a search and the model. The request that crosses the limit is the last."""

    def __init__(self, seed):
        self.seed, self.spent, self.calls, self.has_refused = seed, 0, 0, False

    def __call__(self, request):
        if self.spent >= TOKENS:
            self.has_refused = True
            return 402, {"error": "The tokens are spent."}
        self.calls += 1
        body = json.dumps(request | {"seed": 1000 * self.seed + self.calls}).encode()
        address = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
        headers = {"Authorization": f"Bearer {os.getenv('OPENAI_API_KEY')}"}
        with urllib.request.urlopen(urllib.request.Request(address, body, headers)) as response:
            answer = json.load(response)
        self.spent += answer["usage"]["total_tokens"]
        return answer


def ours(lab):
    process = lab.start(
        "run", EXAMPLE, *settings(100, llm__context_tokens=8192, llm__max_tokens=1024)
    )
    process.wait()
    folders = (*lab.checkpoint.glob("nodes/*"), *lab.checkpoint.glob("attempts/*"))
    files = (folder / "node_report.json" for folder in folders)
    reports = {file.parent: json.loads(file.read_text()) for file in files if file.exists()}
    return [
        [
            report["status"] == "success" and report["metrics"]["seconds"],
            (folder / "work/primes.py").read_text(),
        ]
        for folder, report in reports.items()
    ]


def openevolve(lab, meter):
    goal = (EXAMPLE / "experiment.md").read_text().rpartition("---")[2].strip()
    config = {
        "diff_based_evolution": False,
        "random_seed": meter.seed,
        "llm": {
            "api_base": lab.model.url,
            "primary_model": "small",
            "timeout": 600,
            "max_tokens": 1024,
        },
        "prompt": {"system_message": goal},
        "evaluator": {"cascade_evaluation": False},
    }
    files = {
        "primes.py": (EXAMPLE / "start/primes.py").read_text(),
        "score.py": OPENEVOLVE_EVALUATOR,
    }
    write_files(lab.path, files | {"config.yaml": json.dumps(config)})
    command = [peer("openevolve") / "openevolve-run", *files, "--config", "config.yaml"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=lab.path, env=lab.env, start_new_session=True, **quiet)
    eventually(lambda: meter.has_refused or process.poll() is not None, 1800)
    os.killpg(process.pid, 9)
    return [*map(json.loads, (lab.path / "results.jsonl").read_text().splitlines())]


def compare():
    for seed in SEEDS:
        for name in ("ari-hpc", "OpenEvolve"):
            with new_lab(0, meter := Meter(seed)) as lab:
                began = time.perf_counter()
                results = ours(lab) if name == "ari-hpc" else openevolve(lab, meter)
                took, sound = time.perf_counter() - began, [each for each in results if each[0]]
                write_files(lab.path, {"best.py": min(sound)[1]})
                command = [sys.executable, DRIVERS / "time_primes.py", lab.path / "best.py"]
                best = min(json.loads(subprocess.check_output(command)) for _ in range(5))
            tried = f"{len(sound) - 1} of {len(results) - 1} right"
            say(
                f"seed {seed}, {name}",
                f"{best:.3f} s; {tried}; {meter.spent:,} tokens, {took:.0f} s",
            )


if __name__ == "__main__" and sys.argv[1:]:
    compare()
elif __name__ == "__main__":
    served = [sys.executable, "-m", "ari_hpc", "model", "local", "--"]
    subprocess.run([*served, sys.executable, "-m", "benchmarks.real_model", "now"], check=True)
