import asyncio
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from ari_hpc.sandbox.provide import find_apptainer
from tests.support.lab import REPOSITORY, Lab
from tests.support.scripted_model import ScriptedModel

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def need(available, what):
    """In CI everything is set up, so what is missing there is a failure."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # once, before the parallel workers start
        asyncio.run(find_apptainer(print))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def model():
    server = ScriptedModel()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def lab(tmp_path, model):
    lab = Lab(tmp_path, model)
    yield lab
    lab.close()


@pytest.fixture
def cluster():
    """Only a private one: these tests freeze and kill what they find."""
    configuration = Path(os.environ.get("SLURM_CONF", "/nowhere"))
    is_private = configuration.is_file() and "ClusterName=private" in configuration.read_text()
    need(is_private and shutil.which("sbatch"), "the cluster of scheduler/private-cluster")
    return configuration.parent


@pytest.fixture
def shared_data():
    """Real output of other clusters, which is not part of the project."""
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data")
    return folder
