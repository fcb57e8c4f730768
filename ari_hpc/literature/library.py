"""One interface to all of the literature services."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

from ari_hpc.domain.research import Paper, Survey
from ari_hpc.errors import BadInput
from ari_hpc.literature import pages
from ari_hpc.literature.services import (
    ARXIV_GAP_SECONDS,
    SCHOLAR_GAP_SECONDS,
    LookupFailed,
    Service,
    search_arxiv,
    search_semantic_scholar,
)
from ari_hpc.settings.schema import WebSettings

MAX_PAPERS = 200


@dataclass(frozen=True)
class Library:
    settings: WebSettings
    turns: Path

    async def search_arxiv(self, query: str, limit: int) -> list[Paper]:
        self._check(limit)
        service = Service(
            "arXiv", f"{self.settings.arxiv_url}/query", ARXIV_GAP_SECONDS, self.turns
        )
        return await search_arxiv(service, query, limit)

    async def search_semantic_scholar(self, query: str, limit: int) -> list[Paper]:
        self._check(limit)
        url, key = f"{self.settings.semantic_scholar_url}/paper/search", os.getenv("S2_API_KEY")
        headers = {"x-api-key": key} if key else {}
        service = Service("Semantic Scholar", url, SCHOLAR_GAP_SECONDS, self.turns, headers)
        return await search_semantic_scholar(service, query, limit)

    async def fetch_url(self, url: str) -> str:
        self._check()
        return await pages.fetch_text(url)

    async def survey(self, queries: Sequence[str], limit: int) -> Survey:
        """Searches both services. One that fails is skipped, with a note."""
        self._check(limit)
        notes: list[str] = []

        async def ask(search: Callable[[str, int], Awaitable[list[Paper]]]) -> list[Paper]:
            found = []
            try:
                for query in queries:
                    found.append(await search(query, limit))
            except LookupFailed as failure:
                notes.append(f"Part of the literature survey was skipped. {failure}")
            return _interleave(found)

        found = await asyncio.gather(ask(self.search_semantic_scholar), ask(self.search_arxiv))
        return Survey(papers=distinct(_interleave(found)), notes=sorted(notes))

    def _check(self, limit: int = 1) -> None:
        if not self.settings.enabled:
            fix = "Set `web.enabled` if others may learn what you look for."
            raise BadInput("Look-ups on the web are off.", fix)
        if not 1 <= limit <= MAX_PAPERS:
            raise BadInput(f"Ask for 1 to {MAX_PAPERS} papers.")


def _interleave(rankings: Iterable[list[Paper]]) -> list[Paper]:
    return [paper for paper in chain(*zip_longest(*rankings)) if paper]


def distinct(papers: Iterable[Paper]) -> list[Paper]:
    seen: set[str] = set()
    kept = []
    for paper in papers:
        title = re.sub(r"\W+", "", paper.title.casefold())
        names = {title, paper.doi.lower(), paper.arxiv_id} - {""}
        if paper.title and seen.isdisjoint(names):
            kept.append(paper)
        seen |= names
    return kept
