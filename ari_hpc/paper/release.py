"""Checks a text and turns it into the paper's files, and never loses a good one or an edit."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

from pydantic import BaseModel

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.folders import sha256_of
from ari_hpc.checkpoint.paths import PaperFolder
from ari_hpc.domain.research import Paper
from ari_hpc.errors import AriError, BadInput
from ari_hpc.gate.findings import GateReport
from ari_hpc.paper.document import Block, Document, Line, Span, read_document
from ari_hpc.paper.fonts import fonts_for
from ari_hpc.paper.references import CITATION, RelatedWork, as_line, read_bibliography
from ari_hpc.paper.study import Study
from ari_hpc.paper.to_latex import bibtex, latex_source
from ari_hpc.resources import CONFIG
from ari_hpc.settings.documents import read_text
from ari_hpc.text import printable


def compile_pdf(
    document: Document,
    cited: Mapping[str, Paper],
    language: str,
    folder: Path,
    fonts: Mapping[str, Path],
) -> bytes:
    """Every text goes in as a string, which Typst never takes for code. `folder` has figures/."""
    import typst

    source = _Source(list(cited)).of(document, cited, language, list(fonts))
    try:
        paths = [str(file.parent) for file in fonts.values()]
        compiler = typst.Compiler(root=folder, font_paths=paths, ignore_system_fonts=True)
        return cast(bytes, compiler.compile(source.encode()))
    except typst.TypstError as error:
        raise AriError(f"The paper cannot be typeset: {error}") from None


def _string(text: str) -> str:
    return json.dumps(printable(text), ensure_ascii=False)


def _array(items: list[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


class _Source:
    def __init__(self, keys: list[str]) -> None:
        self.keys = keys

    def of(
        self, document: Document, cited: Mapping[str, Paper], language: str, families: list[str]
    ) -> str:
        arguments = {
            "title": self._line(document.title),
            "byline": _array([*map(self._line, document.byline)]),
            "abstract-heading": self._line(document.abstract_heading),
            "abstract": f"[{self._blocks(document.abstract)}]",
            "references-heading": self._line(document.references_heading),
            "references": _array([_string(as_line(paper)) for paper in cited.values()]),
            "language": _string(language[:2]),
            "fonts": _array([*map(_string, families)]),
        }
        call = ", ".join(f"{name}: {value}" for name, value in arguments.items())
        layout = (CONFIG / "paper/layout.typ").read_text()
        return f"{layout}\n#show: paper.with({call})\n\n{self._blocks(document.body)}\n"

    def _blocks(self, blocks: list[Block]) -> str:
        return "\n\n".join(f"#{self._block(block)}" for block in blocks)

    def _block(self, block: Block) -> str:
        lines = [*map(self._line, block.lines)]
        match block.kind:
            case "heading":
                return f"heading(level: {block.level}, {lines[0]})"
            case "code":
                return f"raw(block: true, {_string(block.text)})"
            case "figure":
                return f"picture({_string(block.text)}, {lines[0]})"
            case "table":
                rows = _array([_array([*map(self._line, row)]) for row in block.rows])
                return f"results({rows}, {lines[0] if lines else 'none'})"
            case "list":
                return f"list(..{_array(lines)})"
            case "quote":
                return f"removed({_array(lines)})"
        return f"par({lines[0]})"

    def _line(self, line: Line) -> str:
        return f"[{''.join(f'#{self._span(span)};' for span in line)}]"

    def _span(self, span: Span) -> str:
        if span.style == "cite":
            return _string(f"[{self.keys.index(span.text) + 1 if span.text in self.keys else '?'}]")
        function = {"em": "emph", "strong": "strong", "code": "raw", "plain": "text"}[span.style]
        return f"{function}({_string(span.text)})"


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


def check_paper(study: Study, file: Path | None) -> GateReport:
    """By default the run's own. gate.json says which text it is about by that text's hash."""
    own = study.paths.paper
    if file is None and not own.markdown.exists():
        raise BadInput(
            f"{study.paths.run_id} has no paper.",
            "Write it with `ari-hpc paper`, or name one with --paper.",
        )
    file = file or own.markdown
    if file.suffix.lower() not in (".tex", ".ltx", ".md", ".markdown", ".txt"):
        raise BadInput(
            f"The gate cannot read {file.name}.", "Give it the paper's .tex or .md file."
        )
    if not (text := read_text(file)).strip():
        raise BadInput(f"{file} is empty.", "Save the paper again.")
    report = study.gate.check(text, file.parent, is_latex=file.suffix.lower() in (".tex", ".ltx"))
    own.path.mkdir(exist_ok=True)
    atomic.write_model(own.gate, report)
    return report


async def typeset_edited(study: Study, say: Callable[[str], None]) -> GateReport:
    folder, report = study.paths.paper, check_paper(study, None)
    if not report.blocks:
        related = RelatedWork.model_validate_json(folder.related_work.read_bytes())
        own = study.record.settings.paper.bibliography or study.paths.bibliography
        related.papers |= read_bibliography(own) if own.exists() else {}
        await release(folder, read_text(folder.markdown), report, related, study.language, say)
    return report
