"""The paper as a page shows it: blocks of text, with each result tied to where it comes from."""

import base64
import hashlib
import io
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.gate.findings import Derivation, GateReport
from ari_hpc.gate.numbers import SUPERSCRIPTS, normalised
from ari_hpc.gate.passages import cell_statements, sentences
from ari_hpc.paper.document import Block, Line, read_document
from ari_hpc.paper.release import Written
from ari_hpc.settings.documents import read_text
from ari_hpc.web.run_view import Json

_NUMBER = re.compile(
    rf"(?<![A-Za-z\d_.])(?<![Nn]ode )(?<!ノード)[-−+]?\d+(?:,\d{{3}})*(?:\.\d+)?"
    rf"(?:[eE][-+]?\d+|×10[{SUPERSCRIPTS}]+)?"
)
_PDFIUM = threading.Lock()  # it is not safe in threads
_SPELLINGS = {"code": "`{}`", "cite": "[@{}]"}


def paper_view(paths: PathManager) -> Json | None:
    if not paths.paper.markdown.exists():
        return None
    markdown = read_text(paths.paper.markdown)
    document, gate = read_document(markdown), _gate_for(paths, markdown)
    linker = Linker(gate.numbers)
    blocks = [
        Block("heading", [document.title], level=0),
        Block("paragraph", document.byline),
        Block("heading", [document.abstract_heading]),
        *document.abstract,
        *document.body,
        Block("heading", [document.references_heading]),
        Block("list", document.references),
    ]
    return {
        "blocks": [_block(paths, b, linker) for b in blocks if any(b.lines) or b.rows or b.text],
        "findings": gate.findings,
        "is_edited": Written.read(paths.paper).typeset != gate.paper_sha256,
    }


def _gate_for(paths: PathManager, markdown: str) -> GateReport:
    with suppress(FileNotFoundError):
        stored = GateReport.model_validate_json(paths.paper.gate.read_bytes())
        if stored.paper_sha256 == hashlib.sha256(markdown.encode()).hexdigest():
            return stored
    from ari_hpc.paper.study import study_of

    return study_of(paths).gate.check(markdown, paths.paper.path)


class Linker:
    def __init__(self, derivations: Iterable[Derivation]) -> None:
        self._by_sentence: dict[str, list[Derivation]] = defaultdict(list)
        for each in derivations:
            self._by_sentence[each.sentence].append(each)

    def spans(self, line: Line, statement: str) -> Iterator[Json]:
        """`statement` is the text that the gate read for this line."""
        own = [*dict.fromkeys(sentences(" ".join(statement.split())))]
        for span in line:
            done = 0
            for number in _NUMBER.finditer(span.text) if span.style != "code" else ():
                if evidence := self._take(own, normalised(number[0])):
                    yield {"text": span.text[done : number.start()], "style": span.style}
                    yield {"text": number[0], "evidence": evidence}
                    done = number.end()
            yield {"text": span.text[done:], "style": span.style}

    def _take(self, own: list[str], number: str) -> Derivation | None:
        """The gate gives them in the order of the text."""
        for waiting in map(self._by_sentence.__getitem__, own):
            if found := next((each for each in waiting if each.text == number), None):
                waiting.remove(found)
                return found
        return None


def _block(paths: PathManager, block: Block, linker: Linker) -> Json:
    said = dict(cell_statements([[*map(_as_read, row)] for row in block.rows]))
    return {
        "kind": block.kind,
        "level": block.level,
        "lines": [[*linker.spans(line, _as_read(line))] for line in block.lines],
        "rows": [
            [[*linker.spans(cell, said.get((r, c), ""))] for c, cell in enumerate(row)]
            for r, row in enumerate(block.rows)
        ],
        "text": _picture(paths, block.text) if block.kind == "figure" else block.text,
    }


def _as_read(line: Line) -> str:
    return "".join(_SPELLINGS.get(span.style, "{}").format(span.text) for span in line)


def _picture(paths: PathManager, name: str) -> str:
    """As a data address; empty if it cannot be shown."""
    import pypdfium2

    file = (paths.paper.path / name).resolve()
    if not (file.is_relative_to(paths.root) and file.is_file()):
        return ""
    content = io.BytesIO()
    if file.suffix != ".pdf":
        content.write(file.read_bytes())
    else:
        with _PDFIUM, suppress(pypdfium2.PdfiumError), pypdfium2.PdfDocument(file) as document:
            page = document[0]
            page.render(1100 / max(page.get_size())).to_pil().save(content, "png")
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
