"""Serves the model to one run's jobs from the login node, where the key stays."""

import hashlib
import hmac
import json
import urllib.request
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError

from ari_hpc.llm.endpoints import PURPOSE_HEADER, Endpoint
from ari_hpc.llm.faults import Outage

MAX_REQUEST_BYTES = 64 * 1024**2

_ROUTES = {("POST", "/v1/chat/completions"), ("GET", "/v1/models")}


def token_hash(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Relay(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(
        self, host: str, upstream: Callable[[], Endpoint], token_hashes: list[str], seconds: float
    ) -> None:
        super().__init__((host, 0), _Handler)
        self.url = f"http://{host}:{self.server_port}/v1"
        self.upstream, self.token_hashes, self.seconds = upstream, token_hashes, seconds

    def admits(self, authorization: str) -> bool:
        given = token_hash(authorization.removeprefix("Bearer "))
        return any(hmac.compare_digest(given, known) for known in self.token_hashes)

    def forward(self, path: str, body: bytes | None, purpose: str) -> tuple[int, bytes, str | None]:
        """The status, the body and any Retry-After. Proxy variables are honoured."""
        try:
            upstream = self.upstream()
        except Outage as outage:
            return HTTPStatus.BAD_GATEWAY, _error(outage.cause), None
        url, key = upstream.url + path.removeprefix("/v1"), upstream.key
        headers = {"Content-Type": "application/json", "User-Agent": "ari-hpc"}
        if purpose.isascii() and purpose.isprintable():
            headers[PURPOSE_HEADER] = purpose
        request = urllib.request.Request(url, body, headers)
        request.add_unredirected_header("Authorization", f"Bearer {key or 'none'}")
        try:
            with urllib.request.urlopen(request, timeout=self.seconds) as response:
                return response.status, response.read(), None
        except HTTPError as error:
            said = error.read().replace(key.encode(), b"[the key]") if key else error.read()
            return error.code, said, error.headers.get("Retry-After")
        except (OSError, HTTPException) as error:
            return HTTPStatus.BAD_GATEWAY, _error(f"The relay cannot reach {url}: {error}"), None


class _Handler(BaseHTTPRequestHandler):
    server: Relay
    timeout = 60
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if not self.server.admits(self.headers.get("Authorization", "")):
            self._answer(HTTPStatus.UNAUTHORIZED, _error("That is not this run's token."))
        elif (self.command, self.path) not in _ROUTES:
            self._answer(HTTPStatus.NOT_FOUND, _error("The relay serves only chat."))
        elif not length.isdecimal() or int(length) > MAX_REQUEST_BYTES:
            self._answer(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _error("The request is too large."))
        else:
            body, purpose = self.rfile.read(int(length)), self.headers.get(PURPOSE_HEADER, "")
            self._answer(*self.server.forward(self.path, body or None, purpose))

    do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """A line for each request would only fill the shared file system."""

    def _answer(self, status: int, body: bytes, retry_after: str | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(body)


def _error(message: str) -> bytes:
    return json.dumps({"error": {"message": message}}).encode()
