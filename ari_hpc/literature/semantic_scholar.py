"""Semantic Scholar's relevance search."""

from typing import Any

from ari_hpc.checkpoint.ideas import Paper
from ari_hpc.literature.service import LookupFailed, Service
from ari_hpc.text import one_line

GAP_SECONDS = 1.1
PAGE = 100

_FIELDS = "title,authors,year,abstract,url,venue,externalIds"


async def search(service: Service, query: str, limit: int) -> list[Paper]:
    query = one_line(query.replace("-", " "), 300)  # a term with a hyphen matches nothing
    papers: list[Paper] = []
    offset: int | None = 0
    while query and offset is not None and len(papers) < limit:
        size = min(limit - len(papers), PAGE)
        response = await service.get(query=query, offset=offset, limit=size, fields=_FIELDS)
        try:
            body = response.raise_for_status().json()
            page = [_paper(fields) for fields in body.get("data") or ()]
        except Exception:  # a status, or any shape of answer but the documented one
            said = one_line(response.text, 200)
            raise LookupFailed(
                f"Semantic Scholar answered {response.status_code}: {said}"
            ) from None
        papers += page
        offset = body.get("next") if page else None
    return papers[:limit]


def _paper(fields: dict[str, Any]) -> Paper:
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
