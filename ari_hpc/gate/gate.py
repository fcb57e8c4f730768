"""`claim_evidence_hard_gate`: the same paper and the same reports give the same findings."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from ari_hpc.checkpoint.science_data import ScienceData
from ari_hpc.gate import contract
from ari_hpc.gate.derivation import Deriver, Givens
from ari_hpc.gate.findings import Derivation, Finding, Flaw, GateReport
from ari_hpc.gate.metrics import Glossary
from ari_hpc.gate.numbers import numbers_in
from ari_hpc.gate.passages import Manuscript, Passage, sentences
from ari_hpc.gate.reading import read_latex, read_markdown
from ari_hpc.gate.sentence import Sentence
from ari_hpc.gate.statements import Reader, Topic
from ari_hpc.gate.tokens import Lexer, Token
from ari_hpc.settings.schema import ClaimGatePolicy

LONGEST_SENTENCE = 300  # tokens; a longer one is read in pieces

_FIGURE = re.compile(r"(?:\bfig(?:ure|\.)|図)\s*(\d{1,3})\b", re.IGNORECASE)
_PICTURE_ENDINGS = ("", ".pdf", ".png", ".jpg", ".eps")


class Gate:
    def __init__(self, data: ScienceData, policy: ClaimGatePolicy, given: str = "") -> None:
        """The numbers in `given`, such as the code's, may be mentioned as parameters."""
        self.data, self.policy = data, policy
        glossary, counts = Glossary(data.names, data.experiment), _counts(data)
        facts = f"{data.experiment.text} {' '.join(data.experiment.constraints)} {given}"
        self._lexer, self._claims = Lexer(glossary), contract.UncoveredClaims(data)
        self._givens = Givens(numbers_in(facts) | counts, counts)

    def check(self, text: str, folder: Path, *, is_latex: bool = False) -> GateReport:
        """`folder` holds the paper's figures."""
        manuscript = read_latex(text, folder) if is_latex else read_markdown(text)
        findings: list[Finding] = []
        numbers: list[Derivation] = []
        for passage in manuscript.passages:
            for each in self._read(passage, manuscript):
                findings.append(each) if isinstance(each, Finding) else numbers.append(each)
        cited = dict.fromkeys(
            [self.data.best_id, *(name for each in numbers for name in each.nodes)]
        )
        findings += _missing_figures(manuscript, folder)
        findings += (
            each for name in cited for each in contract.breaches(self.data, self.data.nodes[name])
        )
        findings += contract.gaps(self.data)
        return GateReport(
            passed=all(finding.severity != "error" for finding in findings),
            mode=self.policy.mode,
            paper_sha256=hashlib.sha256(text.encode()).hexdigest(),
            findings=list({each.model_dump_json(): each for each in findings}.values()),
            numbers=numbers,
        )

    def _read(self, passage: Passage, manuscript: Manuscript) -> Iterator[Finding | Derivation]:
        topic = Topic()
        for text in sentences(passage.text):
            tokens = self._lexer.tokens(text)
            outcomes: list[Flaw | Derivation] = [*self._flaws_of_wording(text, tokens, manuscript)]
            for start in range(0, len(tokens), LONGEST_SENTENCE):
                reader = Reader(Sentence(tokens[start : start + LONGEST_SENTENCE]), topic)
                outcomes += self._derive(reader)
                topic = reader.next_topic()
            for each in outcomes:
                if isinstance(each, Derivation):
                    yield each.model_copy(update={"sentence": text})
                    continue
                is_allowed = (
                    each.kind == "cross_environment" and self.policy.comparison_scope == "any"
                )
                is_mild = is_allowed or passage.strictness != "error"
                yield Finding(
                    kind=each.kind,
                    severity="warning" if is_mild else "error",
                    message=str(each),
                    section=passage.section,
                    sentence=text,
                )

    def _derive(self, reader: Reader) -> Iterator[Flaw | Derivation]:
        glossary, words = self._lexer.glossary, reader.sentence.words
        deriver = Deriver(self.data, glossary, self._givens, reader.topic, words)
        for readings in reader.read():
            try:
                found = deriver.derive(readings)
            except Flaw as flaw:
                yield flaw
                continue
            if found:
                yield found
                nodes = [self.data.nodes[name] for name in found.nodes]
                places = sorted({node.environment for node in nodes})
                if len(places) > 1 and not all(node.confirmed for node in nodes):
                    yield Flaw(
                        "cross_environment", f"It compares across hardware: {'; '.join(places)}."
                    )

    def _flaws_of_wording(
        self, text: str, tokens: list[Token], manuscript: Manuscript
    ) -> Iterator[Flaw]:
        if "{{" in text:
            yield Flaw("operand_unresolved", "A reference to a measurement was not filled in.")
        for token in tokens:
            if token.is_called_best and token.node != self.data.best_id:
                yield Flaw(
                    "numeric_mismatch", f"The best is {self.data.best_id}, not {token.node}."
                )
        for number in _FIGURE.findall(text):
            if int(number) > manuscript.figure_count:
                yield Flaw("missing_figure", f"There is no figure {number}.")
        for message in self._claims.made_by(text, {token.word for token in tokens}):
            yield Flaw("claim_evidence_missing", message)


def _counts(data: ScienceData) -> set[float]:
    nodes = list(data.nodes.values())
    failures, labels = Counter(n.failure for n in nodes), Counter(n.label for n in nodes)
    sizes = [
        len(nodes),
        sum(bool(node.searched) for node in nodes),
        failures[None],
        len(data.lineage(data.best)),
    ]
    # With the root, or without it.
    found = {
        *sizes,
        *(size - 1 for size in sizes),
        len(nodes) - failures[None],
        *failures.values(),
        *labels.values(),
    }
    return {*found, sum(bool(node.confirmed) for node in nodes)}


def _missing_figures(manuscript: Manuscript, folder: Path) -> Iterator[Finding]:
    for name in manuscript.figures:
        if not any(
            (folder / f"{unquote(name)[:200]}{ending}").is_file() for ending in _PICTURE_ENDINGS
        ):
            yield Finding(kind="missing_figure", message=f"There is no file {name}.")
    for label in manuscript.dangling:
        yield Finding(kind="missing_figure", message=f"No figure has the label {label}.")
