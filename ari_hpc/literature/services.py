"""Searches arXiv and Semantic Scholar, no faster than their terms allow."""

import asyncio
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import httpx2

from ari_hpc.checkpoint import atomic
from ari_hpc.domain.research import Paper
from ari_hpc.errors import AriError
from ari_hpc.text import one_line

TRIES = 4
LONGEST_WAIT_SECONDS = 60
USER_AGENT = "ari-hpc"

ARXIV_GAP_SECONDS = 3.1
PAGE = 100
MAX_EMPTY_PAGES = 2
MAX_WORDS = 8

_XML_NAMES = {
    "": "http://www.w3.org/2005/Atom",
    "search": "http://a9.com/-/spec/opensearch/1.1/",
    "arxiv": "http://arxiv.org/schemas/atom",
}
_IGNORED = {"a", "an", "and", "andnot", "for", "in", "of", "on", "or", "the", "to", "with"}

SCHOLAR_GAP_SECONDS = 1.1

_SCHOLAR_FIELDS = "title,authors,year,abstract,url,venue,externalIds"
TIMEOUT = httpx2.Timeout(30, connect=5)


class LookupFailed(AriError):
    pass


@dataclass(frozen=True)
class Service:
    name: str
    url: str
    gap_seconds: float
    turns: Path  # a folder that all who share the limit can see
    headers: Mapping[str, str] = field(default_factory=dict)

    async def get(self, **parameters: str | int) -> httpx2.Response:
        """Retries while the service is busy, and returns the first other response."""
        headers = {"User-Agent": USER_AGENT, **self.headers}
        async with httpx2.AsyncClient(timeout=TIMEOUT, headers=headers) as client:
            for attempt in range(1, TRIES + 1):
                await self._take_turn()
                try:
                    response = await client.get(self.url, params=parameters)
                except httpx2.HTTPError as error:
                    reason = one_line(str(error), 100) or type(error).__name__
                    raise LookupFailed(f"{self.name} cannot be reached: {reason}.") from None
                if response.status_code != 429 and response.status_code < 500:
                    return response
                asked = response.headers.get("retry-after", "")
                wait = int(asked) if asked.isdecimal() else self.gap_seconds * 2**attempt
                if wait > LONGEST_WAIT_SECONDS or attempt == TRIES:
                    break
                await asyncio.sleep(wait)
        raise LookupFailed(f"{self.name} is too busy: it answers {response.status_code}.")

    async def _take_turn(self) -> None:
        """Waits for a turn. Each is a file, since all of a user's machines share the limit."""
        folder = self.turns / self.name.replace(" ", "-")
        folder.mkdir(parents=True, exist_ok=True)
        first = math.ceil(time.time() / self.gap_seconds)
        for name in atomic.names_in(folder):
            if int(name) < first - 100:
                (folder / name).unlink(missing_ok=True)
        turn = next(n for n in count(first) if atomic.create_once(folder / str(n), ""))
        await asyncio.sleep(turn * self.gap_seconds - time.time())


async def search_arxiv(service: Service, query: str, limit: int) -> list[Paper]:
    words = [word for word in re.findall(r"\w+", query.lower()) if word not in _IGNORED]
    terms = " AND ".join(f"all:{word}" for word in words[:MAX_WORDS])
    papers: list[Paper] = []
    empty_pages = 0
    while terms and len(papers) < limit:
        page, total = await _arxiv_page(service, terms, len(papers), min(limit - len(papers), PAGE))
        papers += page
        # At times a page is empty although there is more, and has its entries when asked again.
        empty_pages += not page
        if len(papers) >= total or empty_pages > MAX_EMPTY_PAGES:
            break
    return papers[:limit]


async def _arxiv_page(
    service: Service, terms: str, start: int, size: int
) -> tuple[list[Paper], int]:
    response = await service.get(
        search_query=terms, start=start, max_results=size, sortBy="relevance"
    )
    try:
        feed = ElementTree.fromstring(response.content)
        total = int(_text(feed, "search:totalResults"))
    except (ElementTree.ParseError, ValueError):
        raise LookupFailed(f"arXiv answered {response.status_code}, with no feed.") from None
    entries = feed.findall("entry", _XML_NAMES)
    if entries and "/api/errors" in _text(entries[0], "id"):
        raise LookupFailed(f"arXiv refused the search: {_text(entries[0], 'summary')}")
    return [*map(_arxiv_paper, entries)], total


def _arxiv_paper(entry: ElementTree.Element) -> Paper:
    url, year = _text(entry, "id"), _text(entry, "published")[:4]
    return Paper(
        title=_text(entry, "title"),
        authors=[_text(author, "name") for author in entry.findall("author", _XML_NAMES)],
        year=int(year) if year.isdecimal() else None,
        abstract=_text(entry, "summary"),
        url=url,
        venue=_text(entry, "arxiv:journal_ref"),
        doi=_text(entry, "arxiv:doi"),
        arxiv_id=re.sub(r"v\d+$", "", url.partition("/abs/")[2]),
    )


def _text(element: ElementTree.Element, name: str) -> str:
    return one_line(element.findtext(name, "", _XML_NAMES), 4000)


async def search_semantic_scholar(service: Service, query: str, limit: int) -> list[Paper]:
    query = one_line(query.replace("-", " "), 300)  # a term with a hyphen matches nothing
    papers: list[Paper] = []
    offset: int | None = 0
    while query and offset is not None and len(papers) < limit:
        size = min(limit - len(papers), PAGE)
        response = await service.get(query=query, offset=offset, limit=size, fields=_SCHOLAR_FIELDS)
        try:
            body = response.raise_for_status().json()
            page = [_scholar_paper(fields) for fields in body.get("data") or ()]
        except Exception:  # a status, or any shape of answer but the documented one
            said = one_line(response.text, 200)
            raise LookupFailed(
                f"Semantic Scholar answered {response.status_code}: {said}"
            ) from None
        papers += page
        offset = body.get("next") if page else None
    return papers[:limit]


def _scholar_paper(fields: dict[str, Any]) -> Paper:
    """Any field may be null."""
    ids = fields.get("externalIds") or {}
    return Paper(
        **{
            key: one_line(fields.get(key) or "", 4000)
            for key in ("title", "abstract", "url", "venue")
        },
        authors=[author["name"] for author in fields.get("authors") or () if author.get("name")],
        year=fields.get("year"),
        doi=ids.get("DOI") or "",
        arxiv_id=ids.get("ArXiv") or "",
    )
