"""Damages sound input at random. Each reader must take it or refuse it, and never crash.

`ARI_TEST_MUTANTS=100000` makes a long fuzzing run of it.
"""

import errno
import json
import os
import random
import re
import traceback
from contextlib import suppress

import pytest

from ari_hpc.agents.rewrite import files_in
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.errors import AriError
from ari_hpc.harness.outputs import Outputs
from ari_hpc.harness.readings import MeasurementFailed, check_constraints, read_values
from ari_hpc.llm.faults import Outage
from ari_hpc.llm.reply import json_in, parse_reply
from ari_hpc.ors.rubric import read_rubric
from ari_hpc.paper.document import read_document
from ari_hpc.paper.numbers import fill_in
from ari_hpc.paper.references import read_bibliography
from ari_hpc.paper.to_latex import latex_source
from ari_hpc.settings import expressions
from ari_hpc.settings.documents import parse_mapping, read_text
from ari_hpc.settings.experiment import Experiment, wanted_metrics
from ari_hpc.settings.experiment_folder import read_experiment
from ari_hpc.settings.layers import Layer, resolve
from ari_hpc.settings.policy import check_endpoint, read_policy
from ari_hpc.settings.schema import Settings
from ari_hpc.settings.venue import read_venue
from ari_scheduler import output
from tests.gate.studies import gate_for, study
from tests.support.lab import REPOSITORY

MUTANTS = int(os.environ.get("ARI_TEST_MUTANTS", 300))
SPLINTERS = [
    *"\0\t\r\n \"'`\\/{}[]()<>|&*!?%$#@~^_=+-,.:;0é１²٣：、\ufeff\u2028\x85",
    *("null", "true", "nan", "-inf", "1e999", "9" * 400, "9" * 5000, "[]", "{}", '""', "~nobody9/"),
    *("x" * 300, "[" * 2000, "---\n", "```", "\n  - ", ": ", "\\ud800", "../", "!!set ", "? "),
]
SETTINGS = """bfts: {max_total_nodes: 40, timeout_per_node: 1:30:00}
budget: {tokens: 2M, wall: 90m, disk: 16 GB, core_hours: 1.5}
evaluator: {weights: {novelty: 2}}
llm: {base_url: "http://localhost:8000/v1", parameters: {top_p: 0.9}}
sandbox: {binds: [/opt/a, ~/b:/mnt/b], data: ~/data, image: a.sif, variables: {A: b}}
skills: {servers: {own: python server.py, far: "http://localhost:1/mcp"}}
slurm: {time: 1-12, options: [--nice=5], partition: cpu}
"""
EXPERIMENT = """---
evaluate: python3 /evaluator/score.py
metric: score
goal: Maximise
constraints: [error < 1e-6]
outputs: ["*.pt", build/]
slurm: {cpus: 4}
---
Metrics: GB/s, GFlops/s <!-- min_expected_metric: 3 -->
## Provided Files
- `experiment.md`
"""
LEAF = {"id": "b", "requirements": "It runs.", "weight": 1, "task_category": "Code Execution"}
RUBRIC = {"id": "a", "requirements": "All.", "weight": 1, "execution_profile": {"time": "1h"}}
CALL = {"id": "1", "function": {"name": "bash", "arguments": '{"command": "ls"}'}}
REPLY = {
    "choices": [{"message": {"content": "{}", "tool_calls": [CALL]}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 5, "prompt_tokens_details": {"cached_tokens": 1}},
}
MARKDOWN = """# Title
## Results
The best takes 0.0205 ± 0.001 s, 34.0× faster and 97% less than the baseline's 7.0×10⁻¹ s [@key].
{{ratio(baseline.seconds, node_7.seconds)}} ![Figure 1](figures/a.png)

| node | seconds |
| --- | --- |
| node 3 | 0.21 |
"""
LATEX = r"""\newcommand{\best}{0.0205}\begin{document}\section{Results}\input{part}
It takes \SI{\best}{\second}, $1.2\times10^{-3}$ or 12\% (Figure~\ref{f}). % note
\begin{tabular}{ll} node & seconds \\ node 3 & \textbf{0.21} \end{tabular}
\includegraphics{figures/a}\end{document}"""
BIB = r"@article{key, author={M{\"u}ller, A. and others}, title={On \emph{50\%}}, year=2020}"
QUEUE = "812_[2-5,9%2]|PENDING|None|cpu|4|1-02:03:04|UNLIMITED|N/A|ari-a|\ncpu=4,mem=2.5G"
DATA = study("kernel")
GATE = gate_for(DATA)


def settings(file):
    stored = resolve([Layer("file", parse_mapping(file.read_text(), "file"))]).settings
    assert Settings.model_validate_json(stored.model_dump_json()), "a checkpoint must open again"


def experiment(file):
    folder = read_experiment(file)
    folder.provided_files(resolve([folder.settings]).settings)
    Outputs(folder.experiment, []).among(file.parent, [Entry("a.pt", "file")])
    wanted_metrics(folder.experiment.text)


def policy(file):
    found = read_policy(file)
    found.model_dump_json()
    check_endpoint(found, "https://llm.example.edu/v1")


def rubric(file):
    found = read_rubric(file)
    found.as_json().encode()
    resolve([found.execution_profile.layer("file")] if found.execution_profile else [])


def expression(file):
    with suppress(ValueError):
        expressions.compute(expressions.checked(file.read_text()), {"a": [1.0, 2], "GB/s": 3.0})


def measurement(file):
    wanted = Experiment(text="", metric="score", constraints=["max(errors) < 1"])
    with suppress(MeasurementFailed):
        check_constraints(read_values(file.read_text(), "file", wanted), wanted)


def reply(file):
    try:
        body = json.loads(file.read_text())
    except (ValueError, RecursionError):
        return
    with suppress(Outage):
        json.dumps(parse_reply(body, {"tools": [CALL]}).as_message())


def markdown(file):
    text = fill_in(file.read_text(), DATA)
    GATE.check(text, file.parent)
    latex_source(read_document(text), {})


def slurm(file):
    for parse in (output.parse_queue, output.parse_submission, output.parse_tres):
        parse(re.sub(r"\d{4,}", "999", file.read_text()))  # arrays have a limit


READERS = {
    "config.yaml": (settings, SETTINGS),
    "experiment.md": (experiment, EXPERIMENT),
    "policy.yaml": (policy, (REPOSITORY / "config/clusters/centre.yaml").read_text()),
    "venue.yaml": (
        lambda file: read_venue(str(file)),
        (REPOSITORY / "config/reviewer_rubrics/workshop.yaml").read_text(),
    ),
    "rubric.json": (rubric, json.dumps(RUBRIC | {"sub_tasks": [LEAF]})),
    "refs.bib": (read_bibliography, BIB),
    "expression": (expression, "mean(a) ** 2 / `GB/s` if 0 < sqrt(a) ≤ 9 else -1 % 3"),
    "measurement": (measurement, '{"score": 1.5, "errors": [0.1, 0], "more": {"ok": true}}'),
    "reply": (reply, json.dumps(REPLY)),
    "form": (lambda file: json_in(file.read_text()), '```json\n{"a": [1, "b"], "c": {}}\n```'),
    "rewrite": (lambda file: files_in(file.read_text(), ["a.py"]), "a.py\n```python\nx = 1\n```"),
    "paper.md": (markdown, MARKDOWN),
    "paper.tex": (lambda file: GATE.check(read_text(file), file.parent, is_latex=True), LATEX),
    "squeue": (slurm, QUEUE),
}


def mutant(text, draw):
    for _ in range(draw.choice([1, 1, 2, 4])):
        start, other = draw.randrange(len(text) + 1), draw.randrange(len(text) + 1)
        end = start + draw.choice([0, 0, 1, 2, 3, 5, 8, 20])
        piece = draw.choice(["", text[other : other + 12], *draw.sample(SPLINTERS, 4)])
        text = text[:start] + piece + text[end:]
    return text


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("name", READERS)
def test_damaged_input_is_taken_or_refused(tmp_path, name):
    (read, sound), file, draw = READERS[name], tmp_path / name, random.Random(name)
    (tmp_path / "part.tex").write_text("It takes 0.21 s.")
    file.write_text(sound)
    read(file)
    crashes = {}
    for _ in range(MUTANTS):
        file.write_text(text := mutant(sound, draw))
        try:
            read(file)
        except Exception as error:
            if isinstance(error, AriError) or getattr(error, "errno", 0) == errno.ENAMETOOLONG:
                continue  # both reach the user as one message
            place = traceback.extract_tb(error.__traceback__)[-1]
            crashes[f"{place.name}:{place.lineno}"] = f"{error!r:.150} on {text!r:.700}"
    assert not crashes, "\n".join(f"CRASH in {place}: {what}" for place, what in crashes.items())
