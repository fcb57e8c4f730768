"""Puts prose and facts together as Markdown, less every sentence that the gate objects to."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ari_hpc.gate import contract
from ari_hpc.gate.findings import Finding, GateReport
from ari_hpc.gate.passages import sentences
from ari_hpc.paper import numbers
from ari_hpc.paper.charts import Chart
from ari_hpc.paper.references import CITATION, RelatedWork, as_line
from ari_hpc.paper.study import Study
from ari_hpc.paper.writer import PARTS, Prose
from ari_hpc.resources import CONFIG
from ari_hpc.text import fenced, one_line, printable

ROUNDS = 4  # taking a sentence out can change what `it` means in the next

_KEPT_AS_IS = re.compile(r"(`[^`]+`|\[@[\w:.+/-]+\])")
_LOOKS_CITED = re.compile(
    r"et al\b|(?<![\w\])`])\[[1-9]\d*(?:[,–-] ?\d+)*\]"
    r"|[A-Z][a-z]+,? \(?(?:19|20)\d\d[a-z]?\)|https?://|\bdoi:|arXiv:|\[@"
)
_TEMPLATES = Environment(
    loader=FileSystemLoader(CONFIG / "paper"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def escaped(text: str) -> str:
    """As one line of Markdown that means just this text, its code and citations aside."""
    pieces = _KEPT_AS_IS.split(" ".join(printable(text).split()))
    pieces[::2] = [
        re.sub(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", each)
        for each in pieces[::2]
    ]
    return re.sub(r"^(\d+(?=[.)])|(?=[#+=-]))", r"\1\\", "".join(pieces))


_TEMPLATES.filters.update(
    md=escaped,
    fenced=fenced,
    one_line=one_line,
    ends=numbers.ends,
    with_interval=numbers.with_interval,
    as_line=as_line,
)


@dataclass(frozen=True)
class Revision:
    markdown: str
    report: GateReport
    removed: list[Finding]


@dataclass
class Compositor:
    study: Study
    related: RelatedWork
    charts: list[Chart]
    digest: str
    _removed: dict[str, Finding] = field(default_factory=dict)  # by the sentence's gist
    _said: set[str] = field(default_factory=set)
    _cited: dict[str, None] = field(default_factory=dict)

    def compose(self, prose: Prose) -> Revision:
        self._removed = {}
        for attempt in range(ROUNDS + 1):
            markdown = self._render(prose if attempt < ROUNDS else {part: [] for part in PARTS})
            report = self.study.gate.check(markdown, self.study.paths.paper.path)
            objections = {
                gist(each.sentence): each for each in report.findings if self._is_wrong(each)
            }
            if objections.keys() <= self._removed.keys():
                break
            self._removed = objections | self._removed
        return Revision(markdown, report, list(self._removed.values()))

    def _is_wrong(self, finding: Finding) -> bool:
        return bool(finding.sentence) and (
            finding.kind != "cross_environment" or finding.severity == "error"
        )

    def _render(self, prose: Prose) -> str:
        study = self.study
        paragraphs = (paragraph for part in prose.values() for paragraph in part)
        quoted = [node.direction for node in study.steps]
        quoted += [study.idea.hypothesis] if study.idea else []
        for text in (each for part in (*paragraphs, *quoted) for each in sentences(part)):
            if _LOOKS_CITED.search(re.sub("`[^`]*`", "", CITATION.sub(self._if_unknown, text))):
                cause = "It cites something that no search or bibliography gave."
                self._removed.setdefault(
                    gist(text), Finding(kind="missing_evidence", message=cause, sentence=text)
                )
        self._said, self._cited = set(), {}
        phrases = yaml.safe_load(
            (CONFIG / f"paper/{study.language}.yaml").read_text(encoding="utf-8")
        )
        markdown = _TEMPLATES.get_template("paper.md.jinja").render(
            study=study,
            data=study.data,
            prose=prose,
            related=self.related,
            charts=self.charts,
            digest=self.digest,
            phrases=phrases,
            kept=self._kept,
            fresh=self._fresh,
            cited=self._cited,
            resolve=lambda reference: numbers.resolve(reference, study.data),
            removed=[
                re.sub(r"\d+(?:[.,]\d+)*|\{\{.*?\}\}", "…", each.sentence)
                for each in self._removed.values()
            ],
            breaches=[*contract.breaches(study.data, study.data.best), *contract.gaps(study.data)],
        )
        return markdown.strip() + "\n"

    def _if_unknown(self, citation: re.Match[str]) -> str:
        return "" if citation[1] in self.related.papers else citation[0]

    def _kept(self, text: str) -> str:
        return self._joined(
            each for each in sentences(one_line(text, 5000)) if gist(each) not in self._removed
        )

    def _fresh(self, text: str) -> str:
        """A small model says the same thing again and again."""
        new = []
        for sentence in sentences(text):
            if gist(sentence) not in self._said:
                self._said.add(gist(sentence))
                new.append(sentence)
        return self._kept(" ".join(new))

    def _joined(self, kept: Iterable[str]) -> str:
        text = re.sub(r"(?<=[。！？]) ", "", " ".join(kept))
        self._cited.update(
            dict.fromkeys(key for key in CITATION.findall(text) if key in self.related.papers)
        )
        return escaped(text)


def gist(sentence: str) -> str:
    return re.sub(r"\s+", "", sentence)
