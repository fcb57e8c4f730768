import subprocess
import sys

from ari_hpc.sandbox.scratch import scratch_folder

KILLED = """
import os, sys
from ari_hpc.sandbox.scratch import scratch_folder
with scratch_folder(sys.argv[1], None):
    os._exit(0)
"""


def test_what_a_killed_task_left_is_swept_and_a_live_ones_is_not(tmp_path):
    with scratch_folder(str(tmp_path), None) as live:
        subprocess.run([sys.executable, "-c", KILLED, tmp_path], check=True)
        assert len(list(live.parent.iterdir())) == 2
        with scratch_folder(str(tmp_path), None) as new:
            assert set(live.parent.iterdir()) == {live, new}
    assert not any(live.parent.iterdir())
