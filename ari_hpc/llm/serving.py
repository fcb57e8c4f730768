"""The job of `model serve`: `python -m ari_hpc.llm.serving NAME ENGINE WEIGHTS [OPTIONS]`.

It starts the engine behind a new key, and publishes its address for as long as it answers.
"""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx2

from ari_hpc.checkpoint import atomic
from ari_hpc.llm.endpoints import Endpoint, served_file
from ari_scheduler.commands import python_command


def _command(engine: str, name: str, weights: str, host: str, port: str) -> list[str]:
    address = ["--host", host, "--port", port]
    return {
        "vllm": ["vllm", "serve", weights, "--served-model-name", name, *address],
        "llama.cpp": ["llama-server", "--model", weights, "--alias", name, "--jinja", *address],
        "embedded": [*python_command("ari_hpc.llm.embedded.server"), weights, host, port],
    }[engine]


def _is_ready(endpoint: Endpoint) -> bool:
    """Some builds of llama.cpp list their models while the weights still load."""
    with suppress(httpx2.HTTPError):
        health = f"{endpoint.url.removesuffix('/v1')}/health"
        return httpx2.get(health, trust_env=False).is_success
    return False


def main(name: str, engine: str, weights: str, *options: str) -> int:
    host, key = socket.gethostname(), secrets.token_urlsafe()
    with socket.create_server((host, 0)) as vacant:
        port = str(vacant.getsockname()[1])
    endpoint = Endpoint(url=f"http://{host}:{port}/v1", key=key)
    # Not on the command line, which the machine's other users can read.
    keys = dict.fromkeys(("VLLM_API_KEY", "LLAMA_API_KEY", "OPENAI_API_KEY"), key)
    command = [*_command(engine, name, weights, host, port), *options]
    with subprocess.Popen(command, env={**os.environ, **keys}, stdin=subprocess.PIPE) as server:
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())
        try:
            while server.poll() is None and not _is_ready(endpoint):
                time.sleep(1)
            if server.poll() is None:
                atomic.write_model(served_file(name), endpoint)
            return server.wait()
        finally:
            served_file(name).unlink(missing_ok=True)


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except FileNotFoundError as error:
        sys.exit(f"`{error.filename}` is not on PATH here. Load it in `slurm.setup`.")
