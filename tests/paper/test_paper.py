import json
import shutil
import threading
from collections import Counter

import pytest

from ari_hpc.errors import AriError
from tests.conftest import need
from tests.support.authors import part_of
from tests.support.lab import eventually, settings
from tests.support.mcp_client import served
from tests.support.scripted_model import filled, kind_of

BIB = r"""@article{Ours:2020, title={Raising numbers by 100\% in {\"U}ber-tables},
  author={{Test Collaboration} and {Second Group}}, journal={Tests \& Trials}, year=2020}"""


def needs_latex():
    need(shutil.which("pdflatex"), "TeX Live")


def test_a_search_becomes_a_paper_whose_numbers_are_checked(author, lab, services):
    needs_latex()
    lab.write({"references.bib": BIB})
    author.texts["related_work"] = (
        "Tables help [@Ours:2020]. So do kernels [@collaboration] [@collaboration-2]."
    )
    web = {f"web__{key}": value for key, value in services.settings.items()}
    assert "The gate passes." in author.run(**web).stdout
    status, gate = lab.json("status"), json.loads(author.file("gate.json").read_text())
    assert (status["state"], status["paper"]) == ("finished", str(author.file("paper.pdf")))
    assert (gate["passed"], gate["findings"]) == (True, [])
    assert json.loads(author.file("removed.json").read_text()) == []
    best = status["best"]
    derived = [
        each for each in gate["numbers"] if each["sentence"].startswith("The best variant scores")
    ]
    assert (derived[0]["nodes"], derived[0]["value"]) == (
        [best["node_id"]],
        pytest.approx(best["metrics"]["score"]),
    )
    assert {file.name for file in author.file("figures").iterdir()} == {
        "comparison.pdf",
        "progress.pdf",
        "series1.pdf",
    }
    for text in (author.printed(), author.with_pdflatex()):
        for words in (
            status["ear_digest"],
            "A language model wrote",
            "ber-tables",
            "memory wall",
            "Tables help [1]",
        ):
            assert words in text
    from_latex = lab.json("gate", "--paper", author.file("paper.tex"))
    assert from_latex["findings"] == []
    assert [each["value"] for each in from_latex["numbers"]] == [
        each["value"] for each in gate["numbers"]
    ]
    assert (
        lab.json("review", author.file("paper.pdf"), "--venue", "sc")["scores"]["scalability"] == 5
    )


def test_what_the_writer_makes_up_is_mended_or_dropped(author):
    author.texts |= {
        "abstract": "We try hard. Our method reaches a score of 93.1.",
        "introduction": "Smith et al. showed this. See [@nobody2020]. We used 4096 GPUs. It is hard.",
        "method": "It scores {{best.speed}}. It is short.",
        "conclusion": "The best variant is worse than the baseline. That is all.",
    }
    author.refined["abstract"] = "We try hard. Our method reaches a score of {{best.score}}."
    author.run()
    assert "Our method reaches a score of 8." in author.section("Abstract")
    told = next(r for r in author.lab.model.requests[::-1] if part_of(r) == "abstract")
    assert "It says 93.1, but" in told["messages"][1]["content"]
    body = author.markdown.replace(limitations := author.section("Limitations"), "")
    for invention in ("Smith", "nobody", "GPUs", "is worse"):
        assert invention not in body
        assert invention in limitations
    assert all(number not in author.markdown for number in ("93.1", "4096 ", "{{"))
    assert all(kept in body for kept in ("It is hard.", "It is short.", "That is all."))
    assert "Related work was not searched." in body


def test_a_gain_within_noise_is_not_claimed(author, lab):
    lab.write(
        {
            "evaluator/score.py": "import os, random\nrandom.seed(open('value.txt').read() + os.environ['ARI_SEED'])\nprint('{\"score\": %f}' % (1 + random.random()))"
        }
    )
    author.texts["conclusion"] = "Our method outperforms the baseline. We stop here."
    author.run(3, measure__confirm_repeats=2)
    assert lab.json("status")["verdict"] in ("within_noise", "baseline_is_best")
    assert author.section("Conclusion").strip() == "We stop here."


def test_a_models_text_stays_text(author, lab):
    needs_latex()
    secret, trace = lab.path / "secret.txt", lab.path / "ran"
    secret.write_text("Swordfish")
    attacks = [
        rf"\input{{{secret}}} \immediate\write18{{touch {trace}}} ^^5cinput{{{secret}}}",
        rf'#read("{secret}") #include "gate.json" ]#panic()[ "); #panic("x"); ("',
        rf"`\input{{{secret}}}` $\input{{{secret}}}$ \end{{document}} 100% & _ ~ ![x]({secret}) <img src=x>",
    ]
    # Without their digits, for the gate would take such sentences out.
    author.texts["method"] = "\n\n".join(f"Then {attack}." for attack in attacks)
    author.texts["title"] = r"A \input title # with $igns"
    lab.write(
        {
            "start/notes.txt": "",
            "experiment.md": (lab.experiment / "experiment.md").read_text()
            + f"100 18 5 {lab.path}",
        }
    )
    lab.model.script = lambda idea: [
        f"echo {idea} > value.txt; cat >notes.txt <<'END'\n```\n\\end{{codelines}}\\input{{{secret}}}\nEND"
    ]
    author.run(2)
    for text in (author.printed(), author.with_pdflatex()):
        assert "Swordfish" not in text
        assert all(
            words in text
            for words in ("#panic()", "codelines", "immediate", "Artifact and authorship")
        )
    assert not trace.exists()
    assert "<img" not in author.markdown.replace("\\<img", "")


def test_a_japanese_goal_gives_a_japanese_paper(author, lab):
    needs_latex()
    lab.describe(
        "evaluate: python3 /evaluator/score.py\nmetric: score\ngoal: maximize",
        "value.txt の数をできるだけ大きくする。",
    )
    author.texts = dict.fromkeys(author.texts, "") | {
        "title": "数を大きくする探索",
        "results": "提案手法のスコアは{{best.score}}である。ベースラインのスコアは９９である。",
    }
    author.run()
    (removed,) = json.loads(author.file("removed.json").read_text())
    assert removed["sentence"] == "ベースラインのスコアは９９である。"
    assert json.loads(author.file("gate.json").read_text())["findings"] == []
    printed = author.printed().replace(" ", "")
    assert all(
        words in printed for words in ("数を大きくする探索", "提案手法のスコアは8.", "関連研究")
    )
    assert (
        b"CJK" in author.file("paper.pdf").read_bytes()
        or b"IPA" in author.file("paper.pdf").read_bytes()
    )
    author.with_pdflatex()


def test_without_a_measured_result_there_is_no_paper(author, lab):
    lab.describe_in_prose("Find something out.", {})
    assert "No node has a measurement" in author.run(2, code=1).stderr
    assert "no measured result, so there is no paper" in lab.call("paper", code=1).stderr
    assert not author.file("").exists()


def test_a_writer_that_says_nothing_usable_leaves_the_facts(author, lab):
    lab.model.intercept = lambda r: (
        (part_of(r) or kind_of(r) == "review") and (400, {"error": "No."})
    )
    assert "was not written" in author.run().stdout
    assert "The best variant, node 4, measures `score` = 8." in author.section("Abstract")


def test_a_failed_writer_is_asked_again_and_never_spoils_a_whole_paper(author, lab):
    def refuse(request):
        return part_of(request) and (400, {"error": "No."})

    lab.model.intercept = refuse
    author.run(2)
    lab.model.intercept = author.answer
    lab.call("paper")
    assert "Numbers matter." in author.markdown
    lab.model.intercept = refuse
    assert "earlier paper stays" in lab.call("paper", "--set", "llm.writer_model=x", code=1).stderr
    assert "Numbers matter." in author.markdown


def test_no_secret_reaches_the_paper_or_its_writer(author, lab):
    lab.write({"start/secrets/db.conf": "pw=hunter\n"})
    lab.model.script = lambda idea: ["echo 2 > value.txt; echo pw=hunter >> secrets/db.conf"]
    author.texts["method"] = "The code reads x[0] first."
    author.run(2)
    assert "hunter" not in author.markdown + str([*filter(part_of, lab.model.requests)])
    assert "0\\] first." in author.markdown


def test_the_tokens_are_kept_to_the_budget(author, lab):
    author.run(3, budget__tokens="60k")
    usage = lab.json("usage")
    assert usage["tokens_by_role"]["writer"]["calls"]
    assert usage["tokens"]["spent"] <= 60_000


def test_strict_mode_blocks_a_result_that_breaks_the_contract(author, lab):
    lab.model.forms["contract"] = lambda _: {"invariants": ["score < 3"]}
    lab.env["ARI_CLAIM_GATE_MODE"] = "strict"
    assert "breaks `score < 3`" in author.run(code=1).stderr
    assert not author.file("paper.pdf").exists()
    lab.call("resume", *settings(claim_gate_policy__mode="warn"))
    assert "breaks `score < 3`" in author.section("Limitations")
    assert not lab.json("gate", *settings(claim_gate_policy__mode="warn"))["passed"]


def test_a_persons_edit_is_checked_and_never_lost(author, lab):
    author.run()
    calls, pdf = len(lab.model.requests), author.file("paper.pdf").read_bytes()
    edited = author.markdown.replace(
        "## Conclusion\n", "## Conclusion\n\nOur method scores 93.1.\n"
    )
    author.file("paper.md").write_text(edited)
    assert "Nothing has changed" in lab.call("paper").stdout
    assert len(lab.model.requests) == calls
    assert "numeric_mismatch in Conclusion" in lab.call("gate").stdout
    (lab.path / "empty.tex").touch()
    assert "is empty" in lab.call("gate", "--paper", "empty.tex", code=2).stderr
    lab.env["ARI_CLAIM_GATE_MODE"] = "strict"
    lab.call("gate", code=1)
    lab.call("paper", "--typeset", code=1)
    assert author.file("paper.pdf").read_bytes() == pdf

    author.file("paper.md").write_text(edited := edited.replace("scores 93.1", "is mine"))
    lab.call("paper", "--typeset")
    assert "Our method is mine." in author.printed()
    lab.call("resume", *settings(6))
    assert "node 5" in author.markdown
    assert author.file("paper.edited-1.md").read_text() == edited


def test_a_changed_file_is_no_ground_for_a_paper(author, lab):
    lab.run(2)
    lab.file(1, "work/value.txt").unlink()
    assert "is not what was measured" in lab.call("paper", code=1).stderr


def test_a_figure_is_drawn_again_at_most_twice(author, lab):
    looks = iter([{"scale": "log"}, {"taller": True}, {"larger_text": True}])
    marks = iter([3, 6, 2, 7, 9])

    def vision(request):
        if kind_of(request) != "figure_review":
            return author.answer(request)
        assert request["messages"][1]["content"][1]["image_url"]["url"].startswith("data:image/png")
        return filled({"problem": "Small.", "mark": next(marks), **next(looks, {})})

    lab.model.intercept = vision
    author.run(llm__vision_model="eyes", budget__tokens="400k")
    figures = json.loads(author.file("figures.json").read_text())
    assert [(each["score"], each["look"]["scale"]) for each in figures] == [
        (0.6, "log"),
        (0.7, "auto"),
        (0.9, "auto"),
    ]
    assert {request["model"] for request in lab.model.asked("figure_review")} == {"eyes"}


def test_killed_at_any_stage_it_repeats_no_finished_call(author, lab):
    author.wishes = [{"part": "method", "change": "Say more."}]
    moments = iter(["figure_review", "introduction", "review", "meta_review", "method"])
    waiting, answered, lock = [next(moments)], Counter(), threading.Lock()

    def answer(request):
        with lock:
            if not request.is_abandoned and waiting[0] in (kind_of(request), part_of(request)):
                # Only calls that the product has had time to store count as finished.
                eventually(
                    lambda: len([*lab.checkpoint.glob("calls/*.json")]) >= answered.total() + before
                )
                dead.add(process := lab.processes[-1])
                process.kill()
                process.wait()
                waiting[0] = next(moments, "never")
            if request.is_abandoned:
                return 500, "gone"
            answered[json.dumps(request["messages"])] += 1
        return author.answer(request) or filled({"mark": 9})

    lab.run(4)
    before, dead = len([*lab.checkpoint.glob("calls/*.json")]), set()
    lab.model.intercept = lambda r: len(r["messages"]) > 1 and answer(r)
    while lab.start("resume", "--until", "paper", *settings(llm__vision_model="eyes")).wait(200):
        assert len(lab.processes) <= 5, lab.last_output()
    assert len(dead) == 5
    assert set(answered.values()) == {1}
    assert lab.json("status")["stage"] == "paper"


@pytest.mark.anyio
async def test_a_revision_that_does_not_compile_leaves_the_draft(author, lab, monkeypatch):
    from ari_hpc.paper import release
    from ari_hpc.public import open_run

    def compile_only_the_draft(document, *others, real=release.compile_pdf):
        if "Refined" in str(document):
            raise AriError("The paper cannot be typeset.")
        return real(document, *others)

    author.wishes, author.refined = [{"part": "method", "change": "More."}], {"method": "Refined."}
    lab.run(3)
    monkeypatch.setattr(release, "compile_pdf", compile_only_the_draft)
    monkeypatch.setattr("os.environ", lab.env)
    await open_run(lab.checkpoint).write_paper()
    assert "The file holds the number." in author.printed()
    assert author.markdown == author.file("draft.md").read_text()


def test_a_broken_bibliography_is_found_before_the_search(author, lab):
    lab.write({"references.bib": "@article{a, title={unclosed"})
    assert "references.bib" in author.run(code=2).stderr
    assert not lab.checkpoints


@pytest.mark.anyio
async def test_the_skills(author, lab):
    lab.run(4)
    lab.model.forms["figure_review"] = lambda _: {"mark": 8}
    async with served(lab, "paper") as use:
        assert "## Results" in await use("write_paper")
        assert await use("refine_paper") == str(author.file("paper.pdf"))
        assert (await use("compile_paper"))["passed"]
    async with served(lab, "evaluator") as use:
        assert (await use("claim_evidence_hard_gate"))["numbers"]
    async with served(lab, "transform") as use:
        assert (await use("get_science_data"))["best_id"] == "node_0003"
        assert await use("build_ear") == lab.json("status")["ear_digest"]
    async with served(lab, "plot") as use:
        assert "Did you mean `max_error`" in await use("plot_measurement", name="max_eror")
        _, png = json.loads(await use("plot_measurement", name="max_error", nodes=["root", "best"]))
    async with served(lab, "vlm", *settings(llm__vision_model="eyes")) as use:
        assert (await use("review_figure", png_file=png, about="errors"))["mark"] == 8
    async with served(lab, "orchestrator") as use:
        assert await use("get_paper") == author.markdown
