"""Reads a paper in LaTeX or Markdown: only as far as its words, numbers and figures go."""

import re
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.dollarmath import dollarmath_plugin

from ari_hpc.errors import BadInput
from ari_hpc.gate.passages import Manuscript
from ari_hpc.settings.documents import MAX_FILE_BYTES, read_text

MAX_NESTING = 8

_GROUP = r"\{((?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*)\}"
_OPTION = r"(?:\[[^\]\n]*\])*"
_COMMENT = re.compile(r"(?<!\\)((?:\\\\)*)%.*")
_INPUT = re.compile(r"\\(?:input|include)\{([^{}]+)\}")
_UNREAD = re.compile(
    r"\\begin\{((?:equation|align|gather|multline|eqnarray|displaymath)\*?|verbatim|lstlisting"
    r"|minted|algorithmic|tikzpicture|thebibliography|comment|codelines|removed)\}.*?\\end\{\1\}"
    r"|(?<!\\)\\\[.*?\\\]|\$\$.*?\$\$",
    re.DOTALL,
)
_SYMBOLS = {
    "times": "×",
    "cdot": "·",
    "pm": "±",
    "approx": "≈",
    "sim": "≈",
    "mu": "µ",
    "textmu": "µ",
    "le": "≤",
    "leq": "≤",
    "ge": "≥",
    "geq": "≥",
    "to": "→",
    "rightarrow": "→",
    "ldots": "…",
    "textless": "<",
    "textgreater": ">",
    "texttimes": "×",
    "textminus": "-",
    "percent": "%",
    "second": "s",
    "milli": "m",
    "micro": "µ",
    "nano": "n",
    "per": "/",
    "byte": "B",
    "kilo": "k",
    "mega": "M",
    "giga": "G",
    "item": "\n\n",
    "caption": "\n\n",
    "par": "\n\n",
}

# Statements that were taken out of a draft are quoted there, with their numbers masked.
_MAY_QUOTE = re.compile("limitation|限界", re.IGNORECASE)
_MACRO = re.compile(rf"\\(?:(?:re)?newcommand\*?\s*\{{?|def)\\([A-Za-z]+)\}}?\s*{_GROUP}")
_STRUCTURE = re.compile(
    rf"\\(?P<level>chapter|(?:sub)*section|paragraph)\*?{_OPTION}(?P<heading>{_GROUP})"
    r"|(?P<abstract>\\begin\{abstract\})|(?P<appendix>\\appendix\b)"
    rf"|\\begin\{{tabular[*x]?\}}{_OPTION}(?:{_GROUP}){{1,2}}(?P<table>.*?)\\end\{{tabular[*x]?\}}",
    re.DOTALL,
)
_PICTURE = re.compile(rf"\\includegraphics\*?{_OPTION}\{{([^{{}}]*)\}}")
_REWRITES = [
    (r"\{\\char95\}", "_"),
    (rf"\\texttt{_GROUP}", r"`\1`"),
    (r"\\(?:cite[a-z]*|nocite)\*?(?:\[[^\]]*\])*\{[^{}]*\}", "[@]"),
    (r"\\(?:auto|c|C|eq|page)?ref\{[^{}]*\}", "#"),
    (rf"\\(?:begin|end)\{{[^{{}}]*\}}{_OPTION}", "\n\n"),
    (
        r"\\(?:label|url|href|[vh]space|bibliography\w*|c(?:mid)?(?:line|rule)(?:\(\w*\))?|color"
        rf"|parbox|textcolor|includegraphics|author|date|thanks|input|resizebox\{{[^{{}}]*\}})\*?{_OPTION}{_GROUP}",
        "",
    ),
    (r"\\(?:multicolumn|multirow)\{[^{}]*\}\{[^{}]*\}|\\setlength\{[^{}]*\}\{[^{}]*\}", ""),
    (r"\\(?:SI|qty)(?:\[[^\]]*\])?\{([^{}]*)\}", r"\1 "),
    (r"(?<=\d)(?:\\,|\{,\})(?=\d{3})", ","),
    (r"\\[,;:! \n]|~|\\\\", " "),
    (r"\\[\"'^`=.](?=[{A-Za-z])|\\-", ""),
    (r"\\[()]|(?<!\\)\$", "{}"),  # the braces end a command, as in $\mu$s
    (r"---?(?=\s|[A-Za-z])|---", " — "),
    (r"--", "–"),
]


def plain_text(latex: str) -> str:
    for pattern, replacement in _REWRITES:
        latex = re.sub(pattern, replacement, latex)
    latex = re.sub(r"\\([A-Za-z]+)\*?", lambda command: _SYMBOLS.get(command[1], ""), latex)
    return re.sub(r"\\(.)|[{}]", lambda sign: sign[1] or "", latex)


def read_latex(text: str, folder: Path) -> Manuscript:
    source = _expanded(with_inputs(text, folder))
    preamble, begins, body = source.partition(r"\begin{document}")
    body = _UNREAD.sub(" ", (body if begins else preamble).partition(r"\end{document}")[0])
    labels = set(re.findall(r"\\label\{([^{}]*)\}", body))
    manuscript = Manuscript(
        figures=_PICTURE.findall(body),
        figure_count=body.count(r"\begin{figure"),
        dangling=[name for name in re.findall(r"ref\{(fig[^{}]*)\}", body) if name not in labels],
    )
    for title in re.findall(rf"\\title{_OPTION}{_GROUP}", preamble if begins else ""):
        manuscript.add(plain_text(title))
    start = 0
    for mark in (*_STRUCTURE.finditer(body), None):
        for paragraph in re.split(r"\n\s*\n", plain_text(body[start : mark and mark.start()])):
            manuscript.add(paragraph)
        if mark:
            _follow(mark, manuscript)
            start = mark.end()
    return manuscript


def _follow(mark: re.Match[str], manuscript: Manuscript) -> None:
    if mark["table"] is not None:
        rows = (re.split(r"(?<!\\)&", row) for row in re.split(rf"\\\\{_OPTION}", mark["table"]))
        manuscript.add_table([[plain_text(c).strip() for c in row] for row in rows if len(row) > 1])
    elif mark["level"]:
        level = {"chapter": 1, "paragraph": 5}.get(mark["level"], 2 + mark["level"].count("sub"))
        manuscript.begin(plain_text(mark["heading"]), level)
    elif mark["abstract"]:
        manuscript.begin("Abstract", 9)
    else:
        manuscript.begin("Appendix", 0)


def with_inputs(text: str, folder: Path, depth: int = 0) -> str:
    """A section in a file of its own must not pass unread."""

    def included(command: re.Match[str]) -> str:
        if command[1].removesuffix(".tex") == "glyphtounicode":  # TeX's own, in many templates
            return ""
        file = folder / command[1]
        file = file if file.is_file() else folder / f"{command[1]}.tex"
        if depth >= MAX_NESTING or not file.resolve().is_relative_to(folder.resolve()):
            raise BadInput(
                f"{command[0]} leaves the paper's folder, or goes in a circle.", "Copy its text in."
            )
        return _bounded(with_inputs(read_text(file), folder, depth + 1))

    return _INPUT.sub(included, _COMMENT.sub(r"\1", text))


def _expanded(source: str) -> str:
    """People keep their results in macros without arguments."""
    macros = dict(_MACRO.findall(source))
    source = _MACRO.sub("", source)
    for _ in range(3 if macros else 0):
        uses = re.findall(r"\\([A-Za-z]+)", source)
        _bounded(source, sum(len(macros.get(name, "")) for name in uses))
        source = re.sub(r"\\([A-Za-z]+)", lambda use: macros.get(use[1], use[0]), source)
    return source


def _bounded(source: str, more: int = 0) -> str:
    if len(source) + more > 4 * MAX_FILE_BYTES:
        raise BadInput("With its inputs and macros, the paper is larger than 4 MB.", "Shorten it.")
    return source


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
