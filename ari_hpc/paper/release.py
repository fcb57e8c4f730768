"""Turns a checked text into the paper's files, and never loses a good one or a person's edit."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.folders import sha256_of
from ari_hpc.checkpoint.paths import PaperFolder
from ari_hpc.gate.findings import GateReport
from ari_hpc.paper.document import read_document
from ari_hpc.paper.fonts import fonts_for
from ari_hpc.paper.references import CITATION, RelatedWork, as_line
from ari_hpc.paper.to_latex import bibtex, latex_source
from ari_hpc.paper.to_typst import compile_pdf


class Written(BaseModel):
    inputs: str = ""  # a hash of all that the finished paper was made from
    files: dict[str, list[str]] = {}  # the hashes that we have written, by name
    typeset: str = ""  # the hash of the text that the PDF was made from

    @classmethod
    def read(cls, folder: PaperFolder) -> "Written":
        return (
            cls.model_validate_json(folder.written.read_bytes())
            if folder.written.exists()
            else cls()
        )


async def release(
    folder: PaperFolder,
    markdown: str,
    report: GateReport,
    related: RelatedWork,
    language: str,
    say: Callable[[str], None],
) -> None:
    """Nothing is replaced unless the PDF could be made."""
    document = read_document(markdown)
    cited = {
        key: related.papers[key] for key in CITATION.findall(markdown) if key in related.papers
    }
    fonts = await fonts_for(markdown + "".join(map(as_line, cited.values())), say)
    contents = {
        folder.latex: latex_source(document, cited).encode(),
        folder.bibliography: bibtex(cited).encode(),
        folder.markdown: markdown.encode(),
        folder.pdf: compile_pdf(document, cited, language, folder.path, fonts),
    }
    for file, content in contents.items():
        replace(folder, file, content, say)
    atomic.write_model(folder.gate, report)
    written = Written.read(folder).model_copy(update={"typeset": report.paper_sha256})
    atomic.write_model(folder.written, written)
    if len(document.references) > len(cited):
        say("A reference is typeset only if it is in references.bib, and cited as [@key].")


def replace(folder: PaperFolder, file: Path, content: bytes, say: Callable[[str], None]) -> None:
    written = Written.read(folder)
    ours = written.files.setdefault(file.name, [])
    if file.exists() and file.read_bytes() == content:
        return  # it may be a person's, and then stays marked as such
    if file.exists() and sha256_of(file) not in ours:
        say(f"Your {file.name} is kept as {atomic.set_aside(file).name}.")
    ours.append(hashlib.sha256(content).hexdigest())
    atomic.write_model(folder.written, written)
    atomic.write_bytes(file, content)
