"""Serves the dashboard on loopback or a Unix socket, and says how to reach it."""

import errno
import getpass
import os
import secrets
import shlex
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn

from ari_hpc.errors import BadInput
from ari_hpc.web.app import Dashboard, dashboard_app

PORT_FOR_A_SOCKET = 8750  # on the user's own machine


def serve(board: Dashboard, port: int, unix: Path | None, say: Callable[[str], None]) -> None:
    token = secrets.token_urlsafe(24)
    app = dashboard_app(board, token)
    with _listen(port, unix) as listener:
        port = (port or PORT_FOR_A_SOCKET) if unix else listener.getsockname()[1]
        target = unix.absolute() if unix else f"127.0.0.1:{port}"
        tunnel = [
            "ssh",
            "-N",
            "-L",
            f"{port}:{target}",
            f"{getpass.getuser()}@{socket.gethostname()}",
        ]
        say(f"On your own machine, run\n  {shlex.join(tunnel)}")
        start = f"#/{board.named.run_id}" if board.named else ""
        say(f"and open\n  http://127.0.0.1:{port}/{token}/{start}")
        say("Whoever has that address can act as you. Ctrl-C ends the dashboard, and no run.")
        config = uvicorn.Config(
            app, log_level="error", ws="none", lifespan="off", proxy_headers=False
        )
        try:
            uvicorn.Server(config).run([listener])
        finally:
            if unix:
                unix.unlink(missing_ok=True)


def _listen(port: int, unix: Path | None) -> socket.socket:
    if unix and unix.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(unix)) == errno.ECONNREFUSED:  # a killed server left it
                unix.unlink()
    umask = os.umask(0o177)
    try:
        if unix:
            return socket.create_server(str(unix), family=socket.AF_UNIX)
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = f"Cannot listen on {unix or f'port {port}'}: {error.strerror or error}."
        raise BadInput(cause, f"Name another {'--socket' if unix else '--port'}.") from None
    finally:
        os.umask(umask)
