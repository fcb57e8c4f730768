"""What a process loads. import-linter cannot tell an import at the top from a late one."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("ari_hpc.worker.task", {"ari_hpc.coordinator"}),
        ("ari_hpc.cli.app", {"ari_hpc.coordinator", "ari_hpc.worker", "openai", "mcp"}),
    ],
)
def test_a_process_loads_only_its_own_part(module, unwanted):
    program = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert module in loaded
    assert unwanted & {*loaded} == set()
