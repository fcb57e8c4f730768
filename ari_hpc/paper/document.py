"""The paper's Markdown as the few kinds of block that both typesetters set. All else stays text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from markdown_it.tree import SyntaxTreeNode

from ari_hpc.gate.reading import parse_markdown, text_of
from ari_hpc.paper.references import CITATION
from ari_hpc.text import printable

_PICTURE = re.compile(r"figures/[A-Za-z0-9_-]+\.(?:pdf|png|jpg)")
_CAPTION = re.compile(r"(?:Table|表) ?\d+[:：] ?")
_ABSTRACT, _REFERENCES = ("abstract", "概要"), ("references", "参考文献")


@dataclass(frozen=True)
class Span:
    text: str
    style: Literal["plain", "em", "strong", "code", "cite"] = "plain"


Line = list[Span]


@dataclass
class Block:
    kind: Literal["heading", "paragraph", "list", "quote", "code", "figure", "table"]
    lines: list[Line] = field(default_factory=list)  # its text, its items, or its caption
    rows: list[list[Line]] = field(default_factory=list)
    text: str = ""  # code, or a figure's file
    level: int = 1


@dataclass
class Document:
    title: Line = field(default_factory=list)
    byline: list[Line] = field(default_factory=list)
    abstract_heading: Line = field(default_factory=list)
    abstract: list[Block] = field(default_factory=list)
    body: list[Block] = field(default_factory=list)
    references_heading: Line = field(default_factory=list)
    references: list[Line] = field(default_factory=list)  # each typesetter makes its own list


def read_document(markdown: str) -> Document:
    document, listed = Document(), list[Block]()
    into: list[Block] | None = None  # until the first section
    for node in parse_markdown(printable(markdown)).children:
        name = text_of(node).lower() if node.type == "heading" else ""
        if node.tag == "h1" and not document.title:
            document.title = _line(node)
        elif name in _ABSTRACT:
            document.abstract_heading, into = _line(node), document.abstract
        elif name in _REFERENCES:
            document.references_heading, into = _line(node), listed
        elif into is None and node.type == "paragraph" and document.title:
            document.byline.append(_line(node))
        else:
            into = document.body if name or into is None else into
            _append(into, block := _block(node))
            if block.kind == "figure" and (beside := _beside_picture(node)):
                into.append(Block("paragraph", [beside]))
    document.references = [line for block in listed for line in block.lines]
    return document


def _append(blocks: list[Block], block: Block) -> None:
    is_after_text = block.kind == "table" and blocks and blocks[-1].kind == "paragraph"
    first, *rest = blocks[-1].lines[0] or [Span("")] if is_after_text else [Span("")]
    if caption := _CAPTION.match(first.text):
        blocks.pop()
        block.lines = [[Span(first.text[caption.end() :]), *rest]]
    blocks.append(block)


def _block(node: SyntaxTreeNode) -> Block:
    inlines = [each for each in node.walk() if each.type == "inline"]
    pictures = [
        each
        for each in node.walk()
        if each.type == "image" and _PICTURE.fullmatch(str(each.attrs["src"]))
    ]
    if node.type == "heading":
        return Block("heading", [_line(node)], level=min(max(int(node.tag[1]) - 1, 1), 3))
    if node.type == "table":
        rows = (each for each in node.walk() if each.type == "tr")
        return Block("table", rows=[[_line(cell) for cell in row.children] for row in rows])
    if node.type == "paragraph" and pictures:
        return Block("figure", [_line(pictures[0])], text=str(pictures[0].attrs["src"]))
    if not inlines:
        return Block("code", text=(node.content if node.token else "").expandtabs(4).rstrip())
    if node.type == "blockquote":
        return Block("quote", [*map(_line, inlines)])
    return Block("list" if node.type.endswith("_list") else "paragraph", [*map(_line, inlines)])


def _beside_picture(paragraph: SyntaxTreeNode) -> Line:
    others = (each for each in paragraph.children[0].children if each.type != "image")
    spans = [span for each in others for span in _spans(each)]
    return spans if any(span.text.strip() for span in spans) else []


def _line(node: SyntaxTreeNode) -> Line:
    return list(_spans(node))


def _spans(node: SyntaxTreeNode) -> Iterator[Span]:
    if node.type in ("em", "strong"):
        yield Span(text_of(node), "em" if node.type == "em" else "strong")
    elif node.type == "code_inline":
        yield Span(node.content, "code")
    elif node.children:
        yield from (span for child in node.children for span in _spans(child))
        if node.type == "link" and node.attrs["href"] != text_of(node):
            yield Span(f" ({node.attrs['href']})")
    else:
        for at, piece in enumerate(CITATION.split(text_of(node))):
            if piece:
                yield Span(piece, "cite" if at % 2 else "plain")
