"""Runs the commands that the README and the first-run page show, as they stand there."""

import json
import os
import re
import shutil
import signal
import site
import subprocess
import sys
import urllib.request

import pytest

from tests.support.authors import Author
from tests.support.graders import by_the_word, script_rubrics
from tests.support.lab import REPOSITORY, eventually, write_files
from tests.support.scripted_model import completion

QUOTE = "A language model wrote this paper's prose and the experiment's code."
PRIMES = (REPOSITORY / "examples/primes/start/primes.py").read_text()


def rewritten(request):
    if request.purpose != "agent" or "tools" in request:
        return None
    faster = PRIMES.replace("range(2, n)", "range(2, int(n**0.5) + 1)")
    return completion({"content": f"primes.py\n```python\n{faster}```"})


@pytest.fixture
def checkout(lab):
    """A copy of the project with an active venv, which borrows its dependencies from this one."""
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "checkpoints", "images")
    folder = shutil.copytree(REPOSITORY, lab.path / "checkout", symlinks=True, ignore=unwanted)
    subprocess.run([sys.executable, "-m", "venv", folder / ".venv"], check=True)
    (packages,) = folder.glob(".venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    (folder / ".venv/bin/pytest").write_text('#!/bin/sh\nexec .venv/bin/python -m pytest "$@"')
    (folder / ".venv/bin/pytest").chmod(0o755)
    lab.env |= {"PATH": f"{folder}/.venv/bin:{os.environ['PATH']}", "TESTS": "tests/search"}
    lab.env["ARI_WORKSPACE"] = str(lab.path)
    return folder


@pytest.mark.timeout(600)
@pytest.mark.parametrize("page", ["README.md", "docs/first-run.md"])
def test_the_commands_work(lab, cluster, checkout, page):
    author = Author(lab)
    author.texts |= {"results": "It went well.", "conclusion": "That is all."}
    script_rubrics(lab.model, *((QUOTE, f"word{number}") for number in range(200)))
    lab.model.script = lambda idea: [f"sed -i 's|0.5]|0.5, 1 / 6]|' fit.py; echo {idea} >note.txt"]
    lab.model.intercept = lambda r: rewritten(r) or author.answer(r) or by_the_word(r)
    write_files(lab.path, {"config/ari-hpc/config.yaml": "slurm: {poll: 1s, file_delay: 2s}"})
    script = "".join(re.findall(r"```sh\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL))
    script = script.replace("http://localhost:8000/v1", lab.model.url).replace(
        "my-model", "scripted"
    )
    log = lab.path / "output.log"
    with log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-exc", script], cwd=checkout, env=lab.env, stdin=subprocess.DEVNULL,
            stdout=output, stderr=output, start_new_session=True,
        )  # fmt: skip
    try:
        # The last command of both is the dashboard.
        printed = re.compile(r"and open\s+(\S+)\n")
        eventually(lambda: shell.poll() is not None or printed.search(log.read_text()), 560)
        assert shell.poll() is None, lab.last_output()
        with urllib.request.urlopen(printed.search(log.read_text())[1] + "runs") as response:
            assert [run["state"] for run in json.load(response)] == ["finished"] * 2
    finally:
        if shell.poll() is None:
            os.killpg(shell.pid, signal.SIGKILL)
    assert "better than the baseline" in log.read_text()
    assert "The gate passes" in log.read_text()
