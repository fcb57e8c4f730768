"""arXiv's query API, which answers with pages of an Atom feed."""

import re
from xml.etree import ElementTree

from ari_hpc.checkpoint.ideas import Paper
from ari_hpc.literature.service import LookupFailed, Service
from ari_hpc.text import one_line

GAP_SECONDS = 3.1
PAGE = 100
MAX_EMPTY_PAGES = 2
MAX_WORDS = 8

_NAMES = {
    "": "http://www.w3.org/2005/Atom",
    "search": "http://a9.com/-/spec/opensearch/1.1/",
    "arxiv": "http://arxiv.org/schemas/atom",
}
_IGNORED = {"a", "an", "and", "andnot", "for", "in", "of", "on", "or", "the", "to", "with"}


async def search(service: Service, query: str, limit: int) -> list[Paper]:
    words = [word for word in re.findall(r"\w+", query.lower()) if word not in _IGNORED]
    terms = " AND ".join(f"all:{word}" for word in words[:MAX_WORDS])
    papers: list[Paper] = []
    empty_pages = 0
    while terms and len(papers) < limit:
        page, total = await _page(service, terms, len(papers), min(limit - len(papers), PAGE))
        papers += page
        # At times a page is empty although there is more, and has its entries when asked again.
        empty_pages += not page
        if len(papers) >= total or empty_pages > MAX_EMPTY_PAGES:
            break
    return papers[:limit]


async def _page(service: Service, terms: str, start: int, size: int) -> tuple[list[Paper], int]:
    response = await service.get(
        search_query=terms, start=start, max_results=size, sortBy="relevance"
    )
    try:
        feed = ElementTree.fromstring(response.content)
        total = int(_text(feed, "search:totalResults"))
    except (ElementTree.ParseError, ValueError):
        raise LookupFailed(f"arXiv answered {response.status_code}, with no feed.") from None
    entries = feed.findall("entry", _NAMES)
    if entries and "/api/errors" in _text(entries[0], "id"):
        raise LookupFailed(f"arXiv refused the search: {_text(entries[0], 'summary')}")
    return [*map(_paper, entries)], total


def _paper(entry: ElementTree.Element) -> Paper:
    url, year = _text(entry, "id"), _text(entry, "published")[:4]
    return Paper(
        title=_text(entry, "title"),
        authors=[_text(author, "name") for author in entry.findall("author", _NAMES)],
        year=int(year) if year.isdecimal() else None,
        abstract=_text(entry, "summary"),
        url=url,
        venue=_text(entry, "arxiv:journal_ref"),
        doi=_text(entry, "arxiv:doi"),
        arxiv_id=re.sub(r"v\d+$", "", url.partition("/abs/")[2]),
    )


def _text(element: ElementTree.Element, name: str) -> str:
    return one_line(element.findtext(name, "", _NAMES), 4000)
