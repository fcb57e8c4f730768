"""What may be cited: papers that a literature service returned, and the user's own .bib."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from pydantic import BaseModel

from ari_hpc.domain.research import Paper
from ari_hpc.errors import BadInput
from ari_hpc.literature.library import distinct
from ari_hpc.memory import keywords
from ari_hpc.settings.documents import read_text
from ari_hpc.text import one_line

MAX_REFERENCES = 12
MAX_AUTHORS = 6
CITATION = re.compile(r"\[@([\w:.+/-]+)\]")


class RelatedWork(BaseModel):
    """`related_work.json`."""

    papers: dict[str, Paper] = {}  # by the key to cite it with
    notes: list[str] = []


def read_bibliography(file: Path) -> dict[str, Paper]:
    from pybtex.database import parse_string
    from pybtex.exceptions import PybtexError
    from pybtex.richtext import Text

    def plain(latex: str) -> str:
        latex = re.sub(r"\\(?:emph|text[a-z]{2}|math[a-z]{2}|mbox)\s*(?=\{)", "", latex)
        return one_line(
            Text.from_latex(latex.replace("%", r"\%").replace(r"\\%", r"\%")).render_as("text"),
            2000,
        )

    try:
        papers = {}
        for key, entry in parse_string(read_text(file), "bibtex").entries.items():
            fields, people = (
                entry.fields,
                entry.persons.get("author") or entry.persons.get("editor") or (),
            )
            year = re.search(r"\d{4}", fields.get("year") or fields.get("date") or "")
            papers[key] = Paper(
                title=plain(fields.get("title", "")),
                authors=[
                    plain(" ".join([*p.bibtex_first_names, *p.prelast_names, *p.last_names]))
                    for p in people
                    if str(p) != "others"
                ],
                year=year and int(year[0]),
                abstract=one_line(fields.get("abstract", ""), 2000),
                venue=plain(
                    next(
                        filter(
                            None,
                            map(fields.get, ("journal", "journaltitle", "booktitle", "publisher")),
                        ),
                        "",
                    )
                ),
                url=fields.get("url", ""),
                doi=fields.get("doi", ""),
            )
    except (PybtexError, UnicodeError) as error:
        raise BadInput(
            f"Cannot read {file}: {error}.", "Mend that entry, as BibTeX would want it."
        ) from None
    if not papers:
        raise BadInput(f"{file} holds no BibTeX entry.", "Export it as BibTeX, or remove it.")
    return papers


def choose(own: dict[str, Paper], found: list[Paper], about: str) -> dict[str, Paper]:
    """The nearest to the study. The user's keep their keys."""
    papers = distinct([*own.values(), *found])
    nearest = keywords.rank(
        [f"{each.title} {each.abstract}" for each in papers], about, MAX_REFERENCES
    )
    own_keys = {
        id(paper): key for key, paper in own.items() if re.fullmatch(r"[A-Za-z0-9:._-]+", key)
    }
    chosen: dict[str, Paper] = {}
    for at in list(dict.fromkeys([*nearest, *range(len(papers))]))[:MAX_REFERENCES]:
        keys = [own_keys[id(papers[at])]] if id(papers[at]) in own_keys else _keys(papers[at])
        taken = (
            {key.lower() for key in (*chosen, *own)} if id(papers[at]) not in own_keys else set()
        )
        chosen[next(key for key in keys if key.lower() not in taken)] = papers[at]
    return chosen


def _keys(paper: Paper) -> Iterator[str]:
    name = "".join(paper.authors[:1]).rpartition(" ")[2]
    stem = (re.sub(r"[^a-z]", "", unicodedata.normalize("NFKD", name).lower()) or "paper") + str(
        paper.year or ""
    )
    return (stem if number == 1 else f"{stem}-{number}" for number in count(1))


def as_line(paper: Paper) -> str:
    authors = ", ".join(paper.authors[:MAX_AUTHORS]) + (
        " et al" if len(paper.authors) > MAX_AUTHORS else ""
    )
    parts = [authors, paper.title, paper.venue, str(paper.year or ""), locator(paper)]
    return ". ".join(part.rstrip(".") for part in parts if part) + "."


def locator(paper: Paper) -> str:
    return (
        f"doi:{paper.doi}"
        if paper.doi
        else f"arXiv:{paper.arxiv_id}"
        if paper.arxiv_id
        else paper.url
    )
