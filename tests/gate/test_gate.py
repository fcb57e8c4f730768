from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ari_hpc.checkpoint.science_data import Reading
from ari_hpc.domain.report import CpuInfo
from ari_hpc.domain.research import Contract, Tolerance
from ari_hpc.errors import BadInput
from ari_hpc.gate.sentence import AFTER_A_RESULT, CHANGE_NOUNS, LOOSE_GLUE
from ari_hpc.paper.numbers import with_interval
from ari_hpc.search.evidence import ClaimStatus
from tests.gate.corpus import misjudged
from tests.gate.studies import gate_for, study

HERE = Path(__file__).parent
WRONG = "The best variant takes 0.5 s."


def found(text, data=None, folder=HERE, is_latex=False, **policy):
    report = gate_for(data or study("kernel"), **policy).check(text, folder, is_latex=is_latex)
    return [(each.kind, each.severity) for each in report.findings]


def test_the_corpus():
    parts = [misjudged(file) for file in HERE.glob("corpus_*.txt")]
    pairs = sum(count for count, _, _ in parts)
    assert pairs > 1300
    assert sum(len(missed) for _, _, missed in parts) <= 0.01 * pairs
    assert sum(len(flagged) for _, flagged, _ in parts) <= 0.02 * pairs


@pytest.mark.parametrize(
    ("heading", "severity"),
    [
        *(
            (name, "error")
            for name in ("Abstract", "4 Experimental Results", "Conclusions", "結論")
        ),
        *(
            (name, "warning")
            for name in ("Introduction", "Discussion", "Limitations", "Our kernel")
        ),
        *((name, None) for name in ("Related Work", "References", "Appendix A")),
    ],
)
def test_sections_and_their_subsections(heading, severity):
    expected = [("numeric_mismatch", severity)] * bool(severity)
    assert found(f"# Title\n## {heading}\n### More\n{WRONG}") == expected
    assert found(f"\\section*{{{heading}}}\\subsection{{More}} {WRONG}", is_latex=True) == expected


def test_what_is_no_result():
    text = (
        "Since 2019, GPT-4 and float32 on 3D grids of 128×128 are common [1, 2] (Section 4.2).\n\n"
        "$$ t = 0.5 n $$\n\n```\nThe baseline takes 9 s.\n```\n\n<!-- It takes 9 s. -->"
    )
    assert found(text) == []
    assert (
        found(r"\begin{equation} t = 0.5 \end{equation} \[ 7 \] % It takes 9 s.", is_latex=True)
        == []
    )


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Node 9 takes 1 s.", "operand_unresolved"),
        ("It takes {{best.secs}} s.", "operand_unresolved"),
        ("Node 4 takes 1 s.", "missing_evidence"),
        ("Its accuracy is 93.1%.", "missing_evidence"),
        ("We used 77 cores.", "uncovered_number"),
        ("![A plot](nowhere.png)", "missing_figure"),
        ("Figure 2 shows it.", "missing_figure"),
        ("It reaches 85% of the theoretical peak.", "placeholder_denominator"),
        ("| node | seconds |\n|-|-|\n| 7 | 0.697 |", "numeric_mismatch"),
        (
            "| | baseline | ours |\n|-|-|-|\n| time (ms) | 697 | 20.5 |\n| GB/s | 11.8 | 9.1 |",
            "numeric_mismatch",
        ),
        ("<p>The baseline takes <b>9</b> s.</p>", "numeric_mismatch"),
    ],
)
def test_each_finding(text, kind):
    assert found(text) == [(kind, "error")]


def test_latex_is_followed_into_its_inputs_macros_and_tables(tmp_path):
    (tmp_path / "results.tex").write_text(
        r"It is \speedup{} faster. \begin{tabular}{|l|r|} \hline Method & Time (s) \\ Ours & 0.03 \\ \end{tabular}"
    )
    source = r"\newcommand{\speedup}{\ensuremath{43\times}} \begin{document} \input{results} Fig.~\ref{fig:a}"
    assert [kind for kind, _ in found(source, folder=tmp_path, is_latex=True)] == [
        *["numeric_mismatch"] * 2,
        "missing_figure",
    ]
    (tmp_path / "results.tex").write_text(r"\input{results}")
    for text in (source, r"\input{../outside}"):
        with pytest.raises(BadInput, match="leaves the paper's folder, or goes in a circle"):
            found(text, folder=tmp_path, is_latex=True)


@pytest.mark.parametrize(
    ("terms", "kind"),
    [
        ({"invariants": ["seconds > 0.1"]}, "invariant_violation"),
        (
            {"correctness": {"expr": "max_error < 1e-9", "requires": ["max_error"]}},
            "correctness_failed",
        ),
        (
            {"correctness": {"expr": "residual < 1", "requires": ["residual"]}},
            "correctness_uncovered",
        ),
        ({"formula": "2.5 / `GFlops/s`"}, "recompute_mismatch"),
        ({"required_measured": ["peak_gflops"]}, "ceiling_unmeasured"),
        ({"formula": "unmeasured / 37.5"}, "placeholder_denominator"),
        ({"formula": "unmeasured / 1e9", "invariants": ["seconds > 0"]}, None),
    ],
)
def test_the_contract(terms, kind):
    contract = Contract(key="seconds", tolerance=Tolerance(absolute=0, relative=0.02), **terms)
    assert found("Nothing.", study("kernel", contract=contract)) == [(kind, "error")] * bool(kind)


def test_a_claim_without_evidence_may_be_named_but_not_made():
    claim = ClaimStatus(
        claim="The kernel scales linearly with threads.",
        required_evidence=["slope"],
        node_id=None,
        missing=["slope"],
    )
    data = study("kernel", claims=[claim])
    assert found("Our kernel scaled linearly in the threads.", data) == [
        ("claim_evidence_missing", "error")
    ]
    assert found("We did not test whether the kernel scales linearly with threads.", data) == []


def test_a_comparison_across_hardware():
    data, text = study("kernel"), "Node 7 is 34× faster than the baseline."
    data.best.cpu = CpuInfo(model="Another")
    assert found(text, data) == [("cross_environment", "warning")]
    assert found(text, data, comparison_scope="same_environment") == [
        ("cross_environment", "error")
    ]


def test_a_gain_within_noise_has_no_evidence():
    data = study("kernel", verdict="within_noise")
    for text in ("It is 34× faster than the baseline.", "Our method is better."):
        assert found(text, data) == [("missing_evidence", "error")]


NAMES = [
    "time",
    "best",
    "node_3_time",
    "GB/s",
    "fit.slope",
    "Speedup",
    "95",
    "faster",
    "誤差",
    "a b",
    "x%",
]
SIZES = st.floats(1e-30, 1e30) | st.floats(-1e6, -1e-6) | st.integers(0, 10**12).map(float)


@given(st.sampled_from(NAMES), SIZES, st.sampled_from([0, 1e-7, 0.003, 0.4]))
def test_whatever_a_table_shows_is_verified(name, value, noise):
    data = study("packing")
    reading = data.best.searched[name] = Reading(
        value=value, repeats=[value * (1 + k * noise) for k in (-1, 0, 1)]
    )
    text = f"| variant | `{name}` |\n|-|-|\n| node 7 | {with_interval(reading)} |"
    report = gate_for(data).check(text, HERE)
    assert (report.findings, report.numbers[0].metric) == ([], name)


PIECES = [
    *sorted(LOOSE_GLUE | AFTER_A_RESULT | CHANGE_NOUNS),
    *["node 7", "baseline", "0.02", "34×", "5%", "time", "±", "respectively", "1e999", "0", "."]
    * 30,
    *["{", "}", "$", "|", "\n", "\\section{", "\\begin{tabular}{l}", "&", "\\\\", "の", "を", "`"]
    * 5,
]


@given(st.lists(st.sampled_from(PIECES), max_size=30), st.booleans())
def test_any_text_gets_the_same_answer_twice(pieces, is_latex):
    text = " ".join(pieces)
    assert found(text, is_latex=is_latex) == found(text, is_latex=is_latex)
