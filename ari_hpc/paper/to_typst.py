"""Sets a document as a PDF. Every text goes in as a string, which Typst never takes for code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from ari_hpc.checkpoint.ideas import Paper
from ari_hpc.errors import AriError
from ari_hpc.paper.document import Block, Document, Line, Span
from ari_hpc.paper.references import as_line
from ari_hpc.resources import CONFIG
from ari_hpc.text import printable


def compile_pdf(
    document: Document,
    cited: Mapping[str, Paper],
    language: str,
    folder: Path,
    fonts: Mapping[str, Path],
) -> bytes:
    """`folder` holds figures/."""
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
