"""Reads a paper in Markdown."""

import re

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.dollarmath import dollarmath_plugin

from ari_hpc.gate.latex import plain_text
from ari_hpc.gate.passages import Manuscript

# Statements that were taken out of a draft are quoted there, with their numbers masked.
_MAY_QUOTE = re.compile("limitation|限界", re.IGNORECASE)
_PARSER = MarkdownIt().enable("table").use(dollarmath_plugin, allow_space=False, double_inline=True)


def parse_markdown(text: str) -> SyntaxTreeNode:
    return SyntaxTreeNode(_PARSER.parse(text))


def read_markdown(text: str) -> Manuscript:
    manuscript, blocks = Manuscript(), parse_markdown(text).children
    titles = [block for block in blocks if block.tag == "h1"]
    heading = ""
    for block in blocks:
        if block.type == "heading" and [block] != titles:
            manuscript.begin(heading := text_of(block), int(block.tag[1]))
        elif block.type == "table":
            rows = (node for node in block.walk() if node.type == "tr")
            manuscript.add_table([[text_of(cell) for cell in row.children] for row in rows])
        elif block.type != "blockquote" or not _MAY_QUOTE.search(heading):
            for node in block.walk():
                if node.type in ("inline", "html_block"):
                    manuscript.add(text_of(node))
                elif node.type == "image":
                    manuscript.figures.append(str(node.attrs["src"]))
    manuscript.figure_count = len(manuscript.figures)
    return manuscript


def text_of(node: SyntaxTreeNode) -> str:
    if node.children:
        return "".join(map(text_of, node.children))
    if node.type == "code_inline":
        return f"`{node.content}`"
    if node.type == "math_inline":
        return plain_text(node.content)
    if node.type.startswith("html"):
        return re.sub(r"(?s)<!--.*?-->|<[^>]*>", "", node.content.replace("<sup>", "^"))
    if node.type in ("softbreak", "hardbreak", "math_inline_double"):
        return " "
    return node.content if node.token else ""
