"""What the benchmarks share: a workspace with a slow scripted model, a clock, and the peers."""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from ari_hpc.resources import user_cache
from tests.support.lab import Lab
from tests.support.scripted_model import ScriptedModel

DRIVERS = Path(__file__).with_name("drivers")
PEERS = {"openevolve": "0.4.1", "shinka-evolve": "0.0.7", "submitit": "1.5.4"}


@contextmanager
def new_lab(latency=0.0, answer=lambda request: None):
    model = ScriptedModel()
    model.intercept = lambda request: time.sleep(latency) or answer(request)
    with tempfile.TemporaryDirectory(prefix="ari-bench-", ignore_cleanup_errors=True) as folder:
        lab = Lab(Path(folder), model)
        try:
            yield lab
        finally:
            lab.close()
            model.shutdown()


def timed(action, *arguments, **named):
    began = time.perf_counter()
    action(*arguments, **named)
    return time.perf_counter() - began


def say(what, figure):
    print(f"{what:58} {figure}", flush=True)


def expect_successes(lab, count):
    statuses = [report["status"] for report in lab.reports()]
    assert statuses == ["success"] * count, statuses


def peer(name):
    """The `bin` of an environment that holds only that package."""
    folder = user_cache() / "peers" / f"{name}-{PEERS[name]}"
    if not (folder / "installed").exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        wanted = ["--compile-bytecode", "--python", folder, f"{name}=={PEERS[name]}"]
        subprocess.run([*uv, "pip", "install", *wanted], check=True)
        (folder / "installed").touch()
    return folder / "bin"


def run_peer(lab, *command):
    env = lab.env | {"PATH": f"{Path(command[0]).parent}:{lab.env['PATH']}"}
    done = subprocess.run(
        [*map(str, command)], cwd=lab.path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout
