import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from ari_hpc.sandbox.provide import find_apptainer
from tests.support.lab import REPOSITORY, Lab
from tests.support.letta import PrivateLetta
from tests.support.scripted_model import ScriptedModel
from tests.support.services import Services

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
def lab(model):
    # Not under tmp_path, which only its owner can enter.
    with tempfile.TemporaryDirectory(prefix="ari-lab-", ignore_cleanup_errors=True) as folder:
        lab = Lab(Path(folder), model)
        yield lab
        lab.close()


@pytest.fixture(scope="session")
def installed():
    """The wheel, installed where any user can run it."""
    need(os.geteuid() == 0, "root, to act as another user")
    with tempfile.TemporaryDirectory(prefix="ari-install-") as folder:
        pip, venv = [sys.executable, "-m", "pip", "-qq"], Path(folder, "venv")
        subprocess.run([*pip, "wheel", "--no-deps", "-w", folder, REPOSITORY], check=True)
        subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", venv], check=True)
        wanted = ["-c", REPOSITORY / "requirements.lock", *Path(folder).glob("*.whl")]
        subprocess.run([*pip, "--python", venv / "bin/python", "install", *wanted], check=True)
        Path(folder).chmod(0o755)
        yield venv / "bin/ari-hpc"


@pytest.fixture
def cluster():
    """Only a private one: these tests freeze and kill what they find."""
    configuration = Path(os.environ.get("SLURM_CONF", "/nowhere"))
    is_private = configuration.is_file() and "ClusterName=private" in configuration.read_text()
    need(is_private and shutil.which("sbatch"), "the cluster of scheduler/private-cluster")
    return configuration.parent


@pytest.fixture
def own_cluster(cluster, lab, monkeypatch):
    """Starts a further one, for a test that changes its limits or breaks it."""
    need(os.geteuid() == 0, "root, to start a cluster")
    script, folder = REPOSITORY / "scheduler/private-cluster", Path(f"/tmp/ari-slurm-{os.getpid()}")

    def start(*lines, accounting=False):
        need(not accounting or shutil.which("slurmdbd"), "slurmdbd and MariaDB")
        variables = {
            "PORT": str(20000 + os.getpid() % 1000 * 10),
            "ACCOUNTING": str(int(accounting)),
        }
        variables["SLURM_EXTRA"] = "\n".join(lines)
        subprocess.run([script, "up", folder], env=os.environ | variables, check=True)
        lab.env["SLURM_CONF"] = str(folder / "slurm.conf")
        monkeypatch.setenv("SLURM_CONF", lab.env["SLURM_CONF"])
        return folder

    yield start
    lab.close()
    subprocess.run([script, "down", folder], check=True)


@pytest.fixture
def letta(monkeypatch):
    """A private one, which a test may kill. Tests that use it belong to the xdist group `letta`."""
    folder = Path(os.environ.get("ARI_TEST_LETTA", "/nowhere"))
    need((folder / "letta.key").exists(), "the server of scripts/letta/private_letta.py")
    monkeypatch.setenv("LETTA_API_KEY", (folder / "letta.key").read_text())
    server = PrivateLetta(folder)
    yield server
    server.revive()


@pytest.fixture
def services():
    server = Services()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def shared_data():
    """Real output of other clusters, which is not part of the project."""
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data")
    return folder
