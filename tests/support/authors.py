"""A lab whose scripted model can write and review a paper, of an experiment worth one."""

import re
import subprocess

import pypdfium2

from tests.support.scripted_model import completion, fields_of, filled, kind_of

# The seed moves the score by up to 2%, and `sizes` and `times` make a sweep.
SCORE_PY = """import json, os
value, noise = float(open("value.txt").read()), 1 + int(os.environ["ARI_SEED"]) % 101 / 5000
times = [round(noise * size**1.5 / value, 4) for size in (1, 4, 16, 64)]
print(json.dumps({"score": value * noise, "max_error": 1.25e-7 / value, "sizes": [1, 4, 16, 64], "times": times}))
"""
TEXTS = {
    "title": "Raising a number, step by step",
    "abstract": "We ask how far the number can be raised.",
    "introduction": "Numbers matter. We raise one.",
    "method": "The file holds the number.",
    "results": "The best variant scores {{best.score}}, against {{baseline.score}} for the baseline.",
    "failures": "A word is no number.",
    "limitations": "The task is small.",
    "conclusion": "The score is {{ratio(best.score, baseline.score)}} higher than the baseline's.",
    "related_work": "Others have looked at this.",
}


def part_of(request):
    """Which part of the paper a request asks for, if any."""
    return request.purpose.partition("/")[2] or None


class Author:
    """`texts` are the drafts, and `refined` what it writes when asked to mend one."""

    def __init__(self, lab):
        self.lab, self.texts, self.refined, self.wishes = lab, dict(TEXTS), {}, []
        lab.describe("evaluate: python3 /evaluator/score.py\nmetric: score\ngoal: maximize")
        lab.write({"evaluator/score.py": SCORE_PY})
        lab.model.script = lambda idea: [f"echo {'oops' if idea == 2 else 2 * idea} > value.txt"]
        lab.model.intercept = self.answer

    def answer(self, request):
        if part := part_of(request):
            is_refining = request.purpose.startswith("refine/")
            return completion(
                {"content": (self.texts | self.refined if is_refining else self.texts)[part]}
            )
        if kind_of(request) == "review":
            fields = fields_of(request).items()
            return filled({name: each.get("maximum", "Fine.") for name, each in fields})
        if kind_of(request) == "meta_review":
            return filled({"summary": "Good.", "revisions": self.wishes, "decision": "accept"})
        return None

    def run(self, nodes=5, code=0, **settings):
        return self.lab.run(nodes, 1, "--until", "paper", code=code, **settings)

    def file(self, name):
        return self.lab.checkpoint / "paper" / name

    @property
    def markdown(self):
        return self.file("paper.md").read_text()

    def section(self, heading):
        return re.search(rf"(?ms)^## {heading}\n(.*?)^## ", self.markdown)[1]

    def printed(self, file=None):
        with pypdfium2.PdfDocument(file or self.file("paper.pdf")) as document:
            return " ".join(
                " ".join(page.get_textpage().get_text_bounded().split()) for page in document
            )

    def with_pdflatex(self):
        """The text of the PDF that LaTeX makes, with its shell escape left open."""
        output = self.lab.path / "latex"
        subprocess.run(["cp", "-r", self.file(""), output], check=True)
        latex = ["pdflatex", "-shell-escape", "-halt-on-error", "-interaction=batchmode", "paper"]
        cites = "\\cite" in self.file("paper.tex").read_text()
        for command in [latex, *[["bibtex", "paper"], latex, latex] * cites]:
            done = subprocess.run(command, cwd=output, capture_output=True, text=True)
            assert done.returncode == 0, (
                done.stdout + (output / "paper.log").read_text(errors="replace")[-1500:]
            )
        return self.printed(output / "paper.pdf")
