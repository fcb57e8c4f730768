"""Runs a Letta server of one's own, with Postgres, pgvector and an embedding model.

    python scripts/letta/private_letta.py up|down FOLDER [--host HOST] [--port PORT]

`up` installs what is missing into FOLDER, starts what is not running, and prints the settings.
Letta listens on PORT, and the other two on the next ports, on loopback.
"""

import argparse
import asyncio
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import rattler
from uv import find_uv_bin

HERE = Path(__file__).absolute().parent
EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"
START_SECONDS = 300


class PrivateLetta:
    def __init__(self, folder: Path, host: str, port: int) -> None:
        self.folder, self.host, self.port = folder, host, port
        self.python, self.data = folder / "venv/bin/python", folder / "data"
        # Postgres refuses to run as root.
        self.as_owner = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}

    def up(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._install()
        password = self._secret("database.key")
        self._start_postgres()
        self._start("embeddings", "127.0.0.1", self.port + 1, [EMBEDDING_MODEL], dict(os.environ))
        database = f"postgresql+pg8000://letta:{password}@127.0.0.1:{self.port + 2}/postgres"
        variables = {
            "HOME": str(self.folder),
            "LETTA_PG_URI": f"{database}?sslmode=disable",
            "LETTA_SERVER_SECURE": "true",
            "LETTA_SERVER_PASSWORD": self._secret("letta.key"),
            "LETTA_DISABLE_TRACING": "true",
            # Without a pool, Letta at times hangs for a minute as it connects to Postgres.
            "LETTA_DISABLE_SQLALCHEMY_POOLING": "false",
            "OTEL_SDK_DISABLED": "true",
        }
        self._start("server", self.host, self.port, [], variables)
        print(
            f"export LETTA_API_KEY=$(cat '{self.folder}/letta.key')\n"
            "memory:\n  backend: letta\n"
            f"  letta_url: http://{self.host}:{self.port}\n"
            f"  embedding_url: http://127.0.0.1:{self.port + 1}/v1\n"
            f"  embedding_model: {EMBEDDING_MODEL}"
        )

    def down(self) -> None:
        for process in filter(None, map(self._process, ("server", "embeddings"))):
            process.kill()
        if (self.data / "postmaster.pid").exists():
            self._postgres("pg_ctl", "stop", "--mode=fast")

    def _install(self) -> None:
        if not (self.folder / "postgres/bin/initdb").exists():
            virtual = rattler.VirtualPackage.detect()
            wanted = rattler.solve(
                ["conda-forge"], ["postgresql", "pgvector"], virtual_packages=virtual
            )
            packages = asyncio.run(wanted)
            asyncio.run(rattler.install(packages, self.folder / "postgres", show_progress=False))
        uv, lock = [find_uv_bin(), "--quiet"], HERE / "requirements.lock"
        if not self.python.exists():
            subprocess.run([*uv, "venv", "-p", sys.executable, self.folder / "venv"], check=True)
        subprocess.run([*uv, "pip", "sync", "-p", self.python, lock], check=True)

    def _secret(self, name: str) -> str:
        """Others on a login node can reach loopback too."""
        file = self.folder / name
        if not file.exists():
            file.touch(0o600)
            file.write_text(secrets.token_hex())
        return file.read_text()

    def _start_postgres(self) -> None:
        if not (self.data / "PG_VERSION").exists():
            self.data.mkdir(mode=0o700, exist_ok=True)
            if self.as_owner:
                for path in (self.data, self.folder / "database.key"):
                    shutil.chown(path, "nobody")
            access = ["--username=letta", "--auth=scram-sha-256", "--encoding=UTF8"]
            self._postgres("initdb", *access, f"--pwfile={self.folder / 'database.key'}")
        if self._postgres("pg_ctl", "status", check=False).returncode:
            options = f"-p {self.port + 2} -h 127.0.0.1 -k ''"
            self._postgres("pg_ctl", "start", f"--log={self.data / 'log'}", f"--options={options}")

    def _postgres(self, program: str, *words: str, check: bool = True):
        command = [self.folder / "postgres/bin" / program, "--pgdata", self.data, *words]
        return subprocess.run(command, check=check, stdout=subprocess.DEVNULL, **self.as_owner)

    def _process(self, name: str) -> psutil.Process | None:
        with suppress(OSError, psutil.Error):
            process = psutil.Process(int((self.folder / f"{name}.pid").read_text()))
            if str(self.python) in process.cmdline():
                return process
        return None

    def _start(self, name: str, host: str, port: int, words: list[str], variables: dict) -> None:
        if self._process(name):
            return
        log = self.folder / f"{name}.log"
        log.touch(0o600)  # Letta prints its password
        with log.open("w") as output:
            process = subprocess.Popen(
                [self.python, HERE / f"{name}.py", host, str(port), *words],
                env=variables,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        (self.folder / f"{name}.pid").write_text(str(process.pid))
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((host, port)):
                return
            time.sleep(0.2)
        sys.exit(f"The {name} process did not start; see {log}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("action", choices=["up", "down"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=18283)
    given = parser.parse_args()
    getattr(PrivateLetta(given.folder.absolute(), given.host, given.port), given.action)()
