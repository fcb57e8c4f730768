"""Times the gate on a 30-page paper: 15,000 words, with a number in every third sentence."""

import random
import time
from pathlib import Path

from tests.gate.studies import gate_for, study

FILLER = (
    "The loop over the rows is split so that each thread keeps its own part of the output in cache."
)
RESULTS = [
    "Node 7 is 34× faster than the baseline, and takes 0.0205 ± 0.0004 s.",
    "The running time falls from 0.697 s to 0.21 s in node 3, while its error grows to 1.2e-3.",
    "Compared with its parent, node 5 uses 65% less memory but reaches only 9.9 GB/s.",
]

draw, paragraphs = random.Random(1), []
while sum(len(each.split()) for each in paragraphs) < 15_000:
    paragraphs.append(
        " ".join(text for _ in range(2) for text in (FILLER, FILLER, draw.choice(RESULTS)))
    )
for name, is_latex in (("Markdown", False), ("LaTeX", True)):
    text = "\n\n".join(paragraphs)
    text = text.replace("%", r"\%").replace("×", r"$\times$") if is_latex else text
    began = time.perf_counter()
    report = gate_for(study("kernel")).check(text, Path(), is_latex=is_latex)
    print(f"{name}: {len(report.numbers)} numbers in {time.perf_counter() - began:.2f} s")
