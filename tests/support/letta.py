"""The Letta server that scripts/letta/private_letta.py has started."""

import subprocess
import sys

import psutil

from tests.support.lab import REPOSITORY


class PrivateLetta:
    def __init__(self, folder):
        self.folder, self.is_dead = folder, False
        self.port = int(self._process().cmdline()[-1])
        self.settings = {
            "backend": "letta",
            "letta_url": f"http://127.0.0.1:{self.port}",
            "embedding_url": f"http://127.0.0.1:{self.port + 1}/v1",
            "embedding_model": "Xenova/all-MiniLM-L6-v2",
        }

    def kill(self):
        self._process().kill()
        self.is_dead = True

    def revive(self):
        if self.is_dead:
            script = REPOSITORY / "scripts/letta/private_letta.py"
            command = [sys.executable, script, "up", self.folder, "--port", str(self.port)]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            self.is_dead = False

    def _process(self):
        return psutil.Process(int((self.folder / "server.pid").read_text()))
