import shutil
import tempfile
from pathlib import Path

import pytest

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.harness.allocation import Allocation
from ari_hpc.harness.measure import MeasurementRunner
from ari_hpc.harness.outputs import Outputs
from ari_hpc.harness.series import MeasurementSeries
from ari_hpc.harness.snapshot import ProtectedFiles, Snapshot
from ari_hpc.harness.workbench import Workbench
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.view import View
from ari_hpc.settings.experiment import Experiment
from tests.support.lab import write_files


@pytest.fixture
async def bench(tmp_path):
    """Makes workbenches that share one allocation."""
    allocation = Allocation(Runtime.require("apptainer"), View(None), tmp_path)
    evaluator = write_files(tmp_path / "evaluator", {"answers": "42\n"})

    def bench(start=None, seconds=60, **keys):
        experiment = Experiment(text="x", **keys)
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        work = write_files(folder / "work", start or {"file": ""})
        protected = ProtectedFiles(experiment, Secrets())
        runner = MeasurementRunner(
            allocation, experiment, evaluator, "node_0007", [], 10**8, protected
        )
        outputs = Outputs(experiment, [entry.path for entry in folders.walk(work)])
        parent = Snapshot.of(shutil.copytree(work, folder / "parent"), outputs)
        series = MeasurementSeries(runner, work, outputs, folder / "kept", parent, parent.hashes)
        made.append(
            Workbench(allocation, allocation.sandbox(work, [], {}), series, 60, seconds, 400)
        )
        return made[-1]

    made = []
    yield bench
    async with allocation.alone():
        pass
