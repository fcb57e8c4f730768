"""Prints the seconds that a primes.py takes in the example's sandbox, or 0 if it is wrong."""

import asyncio
import json
import shutil
import sys
import tempfile
from pathlib import Path

from ari_hpc.harness.allocation import Allocation
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.view import Mount, View

EXAMPLE = Path(__file__).parents[2] / "examples/primes"


async def seconds(scratch):
    (work := scratch / "work").mkdir()
    shutil.copy(sys.argv[1], work / "primes.py")
    allocation = Allocation(Runtime.require("apptainer"), View(None), scratch)
    mounts = [Mount(EXAMPLE / name, f"/{name}") for name in ("data", "evaluator")]
    async with allocation.sandbox(work, mounts, {"ARI_SEED": "1", "ARI_RUN_SECONDS": "0"}) as box:
        ran = await box.run("python3 /data/driver.py", 30)
        checked = await box.run("python3 /evaluator/check.py", 30)
    is_right = (
        ran.exit_code == checked.exit_code == 0 and not json.loads(checked.text)["wrong_answers"]
    )
    return ran.seconds * is_right


with tempfile.TemporaryDirectory() as folder:
    print(asyncio.run(seconds(Path(folder))))
