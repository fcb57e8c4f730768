"""arXiv's and Semantic Scholar's search, as their documentation describes them, and some pages."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit
from xml.sax.saxutils import escape

FEED = """<?xml version="1.0" encoding="UTF-8"?>
<feed xmlns="http://www.w3.org/2005/Atom" xmlns:opensearch="http://a9.com/-/spec/opensearch/1.1/"
      xmlns:arxiv="http://arxiv.org/schemas/atom">
  <opensearch:totalResults>{total}</opensearch:totalResults>{entries}
</feed>"""
ENTRY = """<entry><id>{id}</id><published>2021-03-04T05:06:07Z</published><title>{title}</title>
<summary>{summary}</summary><author><name>Test Collaboration</name></author></entry>"""


class Services(ThreadingHTTPServer):
    """Each knows `titles`. `answers` are given first, as (status, body) or with headers too."""

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.settings = {
            "enabled": True,
            "arxiv_url": f"{self.url}/api",
            "semantic_scholar_url": f"{self.url}/graph/v1",
        }
        self.titles = ["Blocked sparse kernels", "Prefetching & the memory wall"]
        self.answers, self.pages, self.requests = [], {}, []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, request, client_address):
        """A client may hang up on a page that is too large."""

    def asked(self, path):
        return [request for request in self.requests if path in request["path"]]

    def answer(self, path, query):
        if self.answers:
            return self.answers.pop(0)
        if path == "/api/query":
            return 200, self._feed(int(query["start"]), int(query["max_results"]))
        if path == "/graph/v1/paper/search":
            return self._search(query["query"], int(query["offset"]), int(query["limit"]))
        return self.pages.get(path, (404, "Not found"))

    def _feed(self, start, size):
        entries = (
            ENTRY.format(
                id=f"http://arxiv.org/abs/2103.{number:05d}v2",
                title=escape(title).replace(" ", "\n  ", 1),
                summary="  An abstract.\n",
            )
            for number, title in list(enumerate(self.titles))[start : start + size]
        )
        return FEED.format(total=len(self.titles), entries="".join(entries))

    def _search(self, query, offset, limit):
        if limit > 100:
            return 400, json.dumps({"error": "limit must be <= 100"})
        titles = [] if "-" in query else self.titles
        body = {"total": len(titles), "offset": offset}
        if page := titles[offset : offset + limit]:
            nothing = dict.fromkeys(["abstract", "venue", "year", "externalIds"])
            authors = [{"authorId": None, "name": "Test Collaboration"}]
            body["data"] = [{"title": title, "authors": authors, **nothing} for title in page]
        if offset + limit < len(titles):
            body["next"] = offset + limit
        return 200, json.dumps(body)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        self.server.requests.append(
            {"path": url.path, "at": time.time(), "headers": self.headers, **query}
        )
        status, body, headers = (*self.server.answer(url.path, query), {})[:3]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())
