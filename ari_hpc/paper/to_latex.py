"""Writes a document as LaTeX that needs only the base packages, and CJK for Japanese."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from ari_hpc.domain.research import Paper
from ari_hpc.gate.numbers import SUPERSCRIPTS
from ari_hpc.paper.document import Block, Document, Line, Span
from ari_hpc.paper.fonts import has_cjk
from ari_hpc.paper.references import MAX_AUTHORS, locator
from ari_hpc.resources import CONFIG

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_MATH = {
    **dict(zip("αβγδεζηθικλμνξπρστφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK.split(), strict=True)),
    "×": "times",
    "±": "pm",
    "≈": "approx",
    "≤": "leq",
    "≥": "geq",
    "≠": "neq",
    "→": "to",
    "µ": "mu",
    "·": "cdot",
    "∞": "infty",
    "√": "surd",
    "∈": "in",
    "\\": "backslash",
    "~": "sim",
    "÷": "div",
}
_SPECIAL = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"${sign}$" for sign in "<>|"},
    **{sign: f"$\\{name}$" for sign, name in _MATH.items()},
    "^": r"\^{}",
    "−": "$-$",
    "–": "--",
    "—": "---",
    "…": r"\ldots{}",
    "°": r"$^\circ$",
    "ß": r"\ss{}",
    "“": "``",
    "”": "''",
    "‘": "`",
    "’": "'",
    '"': "''",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    **{
        letter: f"\\{name}{{}}"
        for letter, name in zip(
            "øØłŁæÆœı", ["o", "O", "l", "L", "ae", "AE", "oe", "i"], strict=True
        )
    },
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_LOWERED = str.maketrans(SUPERSCRIPTS, "0123456789-+")


def escaped(text: str) -> str:
    """No character of the text can start a command."""

    def replaced(match: re.Match[str]) -> str:
        return f"$^{{{match[1].translate(_LOWERED)}}}$" if match[1] else _character(match[0])

    # Without the braces, two pieces of mathematics in a row would open a displayed equation.
    return re.sub(f"([{SUPERSCRIPTS}]+)|[^A-Za-z0-9 .,:;()/+=?!'@-]", replaced, text).replace(
        "$$", "${}$"
    )


def _character(sign: str) -> str:
    if sign in _SPECIAL or has_cjk(sign):
        return _SPECIAL.get(sign, sign if sign.encode("euc_jp", "ignore") or sign == "〜" else "?")
    letter, *marks = list(unicodedata.normalize("NFKD", sign))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"{{\\{_ACCENTS[marks[0]]}{{{letter}}}}}"
    return (
        " "
        if sign.isspace()
        else "`"
        if sign == "`"
        else letter
        if letter.isascii() and letter.isalnum()
        else "?"
    )


def _typed(text: str) -> str:
    """The typewriter font has every ASCII sign, under its own number."""

    def replaced(match: re.Match[str]) -> str:
        return f"{{\\char{ord(match[0])}}}" if match[0] in '\\{}^~_<>|"' else escaped(match[0])

    return re.sub(r"[^A-Za-z0-9 ]", replaced, text)


def latex_source(document: Document, cited: Mapping[str, Paper]) -> str:
    byline = " \\\\\n".join(map(_line, document.byline))
    lines = [
        f"\\renewcommand{{\\abstractname}}{{{_line(document.abstract_heading)}}}",
        f"\\title{{{_line(document.title)}}}",
        f"\\author{{\\parbox{{\\textwidth}}{{\\centering\\normalsize {byline}}}}}",
        "\\date{}\n\\maketitle",
        "\\begin{abstract}",
        *_blocks(document.abstract),
        "\\end{abstract}",
        *_blocks(document.body),
    ]
    if cited:
        lines.append(f"\\renewcommand{{\\refname}}{{{_line(document.references_heading)}}}")
        lines.append("\\bibliographystyle{unsrt}\n\\bibliography{refs}")
    preamble, body = (CONFIG / "paper/preamble.tex").read_text(), "\n\n".join(lines)
    if has_cjk(body + bibtex(cited)):
        preamble += "\\usepackage{CJKutf8}\n"
        names = "\\renewcommand{\\figurename}{図}\\renewcommand{\\tablename}{表}\n"
        if not has_cjk(_line(document.abstract_heading)):
            names = ""
        body = f"\\begin{{CJK}}{{UTF8}}{{min}}\n{names}{body}\n\\clearpage\n\\end{{CJK}}"
    return f"{preamble}\n\\begin{{document}}\n{body}\n\\end{{document}}\n"


def bibtex(cited: Mapping[str, Paper]) -> str:
    def braced(text: str) -> str:
        """BibTeX counts even braces that are escaped."""
        return escaped(text.replace("{", "(").replace("}", ")"))

    entries = []
    for key, paper in cited.items():
        names = [f"{{{braced(name)}}}" for name in paper.authors[:MAX_AUTHORS]]
        fields = {
            "author": " and ".join(
                [*names, "others"] if len(paper.authors) > MAX_AUTHORS else names
            ),
            "title": f"{{{braced(paper.title)}}}",
            "howpublished": braced(paper.venue),
            "year": str(paper.year or ""),
            "note": braced(locator(paper)),
        }
        listed = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        entries.append(f"@misc{{{key},\n{listed}}}\n")
    return "\n".join(entries)


def _blocks(blocks: list[Block]) -> Iterator[str]:
    for block in blocks:
        lines = [*map(_line, block.lines)]
        match block.kind:
            case "heading":
                yield f"\\{'sub' * (block.level - 1)}section{{{lines[0]}}}"
            case "code":
                code = (re.sub("^ | (?= )", "~", _typed(line)) for line in block.text.splitlines())
                yield _environment("codelines", (f"\\mbox{{}}{line}\\par" for line in code))
            case "figure":
                picture = f"\\includegraphics[width=13.7cm]{{{block.text}}}"
                yield _environment(
                    "figure", ["\\centering", picture, f"\\caption{{{lines[0]}}}"], "[htbp]"
                )
            case "table":
                yield _environment(
                    "table",
                    [
                        "\\centering\\small",
                        *(f"\\caption{{{line}}}\\smallskip" for line in lines),
                        _tabular(block),
                    ],
                    "[htbp]",
                )
            case "list":
                yield _environment("itemize", (f"\\item {line}" for line in lines))
            case "quote":
                yield _environment("removed", (f"{line}\\par" for line in lines))
            case "paragraph":
                yield lines[0]


def _tabular(block: Block) -> str:
    head, *rows = (" & ".join(map(_line, row)) + " \\\\" for row in block.rows)
    columns = "l" + "r" * (len(block.rows[0]) - 1)
    return _environment("tabular", ["\\hline", head, "\\hline", *rows, "\\hline"], f"{{{columns}}}")


def _environment(name: str, lines: Iterator[str] | list[str], options: str = "") -> str:
    return "\n".join([f"\\begin{{{name}}}{options}", *lines, f"\\end{{{name}}}"])


def _line(line: Line) -> str:
    return "".join(map(_span, line)).replace("$$", "${}$")


def _span(span: Span) -> str:
    if span.style == "cite":
        return f"\\cite{{{span.text}}}" if span.text.isascii() else "{[}?{]}"
    if span.style == "code":
        return f"\\texttt{{{_typed(span.text)}}}"
    command = {"em": "emph", "strong": "textbf"}.get(span.style)
    return f"\\{command}{{{escaped(span.text)}}}" if command else escaped(span.text)
