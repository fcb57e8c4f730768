"""A paper as plain sentences, each in its section."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

Strictness = Literal["error", "warning", "skipped"]

_SECTIONS: dict[Strictness, str] = {
    "skipped": r"related work|prior work|previous work|^references|bibliography|appendix|acknowledg"
    r"|関連研究|参考文献|付録|謝辞",
    "error": r"abstract|result|conclu|evaluation|^experiments?$|ablation|summary|findings"
    r"|概要|要旨|結果|結論|評価|まとめ|おわりに",
    "warning": r"introduction|discussion|limitation|future|はじめに|序論|考察|限界",
}
_UNIT = re.compile(r"[(\[]([^\s()\[\]\d`]{1,8})[)\]](?!\S*`)")  # as in `Time (ms)`
_ABBREVIATIONS = r"(?<!\bal)(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\bcf)(?<![Ff]ig)(?<![Ee]q)(?<!Sec)"
_END = re.compile(
    rf"{_ABBREVIATIONS}(?<!pprox)(?<!Tab)(?:(?<=.)[.!?][\"”)]?(?=\s|$)|[。！？]|．(?![0-9０-９]))"
)


@dataclass(frozen=True)
class Passage:
    """A paragraph, a caption, an item of a list, or a table's cell with its two headings."""

    section: str
    strictness: Strictness
    text: str


@dataclass
class Manuscript:
    passages: list[Passage] = field(default_factory=list)
    figures: list[str] = field(default_factory=list)  # the files that it shows
    figure_count: int = 0
    dangling: list[str] = field(default_factory=list)  # references to figures that it lacks
    # What comes before any heading may be an abstract.
    _open: list[tuple[int, str, Strictness]] = field(default_factory=lambda: [(0, "", "error")])

    def begin(self, heading: str, level: int) -> None:
        """A subsection is as strict as its section, unless its name says otherwise."""
        while len(self._open) > 1 and self._open[-1][0] >= level:
            self._open.pop()
        name = heading.lower().lstrip("0123456789. ")
        named = (kind for kind, words in _SECTIONS.items() if re.search(words, name))
        outer = self._open[-1][2] if len(self._open) > 1 else "warning"
        self._open.append((level, heading, outer if outer == "skipped" else next(named, outer)))

    def add(self, text: str) -> None:
        _, section, strictness = self._open[-1]
        if strictness != "skipped" and (text := " ".join(text.split())):
            self.passages.append(Passage(section, strictness, text))

    def add_table(self, rows: Sequence[Sequence[str]]) -> None:
        for _, statement in cell_statements(rows):
            self.add(statement)


def cell_statements(rows: Sequence[Sequence[str]]) -> Iterator[tuple[tuple[int, int], str]]:
    """Each cell that holds a number, by row and column, with its two headings."""
    for number, row in enumerate(rows[1:], start=1):
        is_label = [not re.match(r"\W*\d", cell) for cell in row]
        label = " ".join(cell for cell, flag in zip(row, is_label, strict=True) if flag)
        for column, (heading, cell, flag) in enumerate(zip(rows[0], row, is_label, strict=False)):
            if re.fullmatch(r"\W*(node|variant|id|ノード)\W*", heading.lower()) and not flag:
                label = f"node {cell} {label}"
            elif not flag:
                unit = _UNIT.search(f"{heading} {label}") if cell[-1].isdigit() else None
                yield (number, column), f"{label}, {heading}: {cell} {unit[1] if unit else ''}"


def sentences(text: str) -> Iterator[str]:
    start = 0
    for end in _END.finditer(text):
        yield text[start : end.end()].strip()
        start = end.end()
    if rest := text[start:].strip():
        yield rest
