"""Serves the dashboard on loopback or a Unix socket, to the one who started it alone."""

import errno
import getpass
import os
import secrets
import shlex
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.datastructures import URL, Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ari_hpc.errors import BadInput
from ari_hpc.web.app import Dashboard, dashboard_app

_OWN_HOSTS = ("localhost", "127.0.0.1", "::1")
_ALWAYS = {
    b"cache-control": b"no-store",
    b"content-security-policy": b"frame-ancestors 'none'",
    b"cross-origin-opener-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
}

PORT_FOR_A_SOCKET = 8750  # on the user's own machine


class Guard:
    """Admits only who has the token, since others on a login node can reach the port too.

    The token is the first part of every path. A cookie would go to all ports of localhost.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_ALWAYS.items()]
            await send(message)

        if self._admits(scope):
            await self.app({**scope, "root_path": f"/{self.token}"}, receive, send_guarded)
        else:
            await Response(status_code=403)(scope, receive, send_guarded)

    def _admits(self, scope: Scope) -> bool:
        headers, given = Headers(scope=scope), scope["path"][1:].partition("/")[0]
        own = f"http://{headers.get('host')}"
        return (
            secrets.compare_digest(given.encode(), self.token.encode())
            and URL(own).hostname in _OWN_HOSTS
            and headers.get("origin", own) == own
        )


def serve(board: Dashboard, port: int, unix: Path | None, say: Callable[[str], None]) -> None:
    token = secrets.token_urlsafe(24)
    app = Guard(dashboard_app(board), token)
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
