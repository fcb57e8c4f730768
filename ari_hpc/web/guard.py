"""Lets in only the one who started the server. Others on a login node can reach its port too."""

import secrets

from starlette.datastructures import URL, Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_OWN_HOSTS = ("localhost", "127.0.0.1", "::1")
_ALWAYS = {
    b"cache-control": b"no-store",
    b"content-security-policy": b"frame-ancestors 'none'",
    b"cross-origin-opener-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
}


class Guard:
    """The token is the first part of every path. A cookie would go to all ports of localhost."""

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
