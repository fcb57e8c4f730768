import re
import subprocess
import sys

from ari_hpc import public
from tests.support.lab import REPOSITORY

PAGE = (REPOSITORY / "docs/python.md").read_text()


def test_the_documented_program_runs(lab):
    program = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    lab.experiment.rename(lab.path / "my-experiment")
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=lab.path, env=lab.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[0] == "finished 4.0"
    assert len(done.stdout.splitlines()) == 6


def test_the_page_names_all_of_a_run():
    methods = {name for name in vars(public.Run) if not name.startswith("_")}
    assert {name for name in methods if not re.search(rf"\b{name}\b", PAGE)} == set()
