import csv
import json
import re
import threading

from playwright.sync_api import expect

from tests.support.authors import Author
from tests.support.browser import click_node, start_dashboard
from tests.support.graders import by_the_word, script_rubrics
from tests.support.lab import eventually, settings
from tests.support.scripted_model import call, filled, kind_of

MARKUP = "<img src=x onerror=alert(1)></script><b id=injected>\x1b]0;title\x07"


def button(page, words):
    return page.get_by_role("button", name=words, exact=True)


def test_a_run_is_started_followed_steered_cancelled_and_resumed(lab, page):
    may_go_on = threading.Event()

    def script(idea):
        assert idea < 3 or may_go_on.wait(200)
        return [f"echo {idea} > value.txt"]

    lab.model.script = script
    page.goto(start_dashboard(lab))
    page.get_by_label("The experiment's folder").fill("nowhere")
    page.get_by_label("Where nodes run").select_option("local")
    button(page, "Start").click()
    expect(page.get_by_role("status")).to_contain_text("nowhere")
    page.get_by_label("The experiment's folder").fill(str(lab.experiment))
    page.get_by_label("Settings").fill("bfts.max_total_nodes=5\nbfts.max_parallel_nodes=1\n")
    button(page, "Start").click()
    expect(page.locator(".summary")).to_contain_text("score = 2, by node_0002")

    click_node(page, "node_0001")
    panel = page.locator(".node")
    expect(panel.locator("h2")).to_have_text("node_0001retired")
    expect(panel.locator(".added")).to_have_text("+1")
    panel.get_by_text("Trace", exact=True).click()
    expect(panel.get_by_text("bash: echo 1 > value.txt")).to_be_visible()
    button(page, "Expand next").click()
    expect(page.get_by_role("status")).to_have_text("Done.")
    button(page, "Steer…").click()
    page.get_by_label("A hint").fill("Try primes.")
    page.get_by_label("Settings").fill("bfts.max_total_nodes=7")
    button(page, "Steer").click()
    expect(page.locator(".summary")).to_contain_text("the budget is 7")
    expect(panel.get_by_text("bash: echo 1 > value.txt")).to_be_visible()

    button(page, "Cancel the run…").click()
    button(page, "Cancel the run").click()
    expect(page.locator(".title .badge")).to_have_text("cancelled")
    may_go_on.set()
    button(page, "Resume…").click()
    button(page, "Resume").click()
    expect(page.locator(".title .badge")).to_have_text("finished")
    assert "Try primes." in json.dumps(lab.model.asked("planner")[-1])
    assert sum(report["parent_id"] == "node_0001" for report in lab.reports()) == 2
    assert page.evaluate("view.tab.map.places.map(p => p.id).sort()") == [
        report["node_id"] for report in lab.reports()
    ]

    page.get_by_role("link", name="progress").click()
    expect(page.locator(".thirds svg")).to_have_count(3)
    expect(page.locator("svg title", has_text=re.compile("^node_0001$"))).to_have_count(1)
    expect(page.get_by_role("row", name="nodes 7 7 0")).to_be_visible()
    page.get_by_role("link", name="compare").click()
    page.get_by_label("Second node").fill("2")
    button(page, "Compare").click()
    expect(page.get_by_role("row", name="score 0.5 2 4×")).to_be_visible()
    expect(page.locator(".card", has_text="From node_0000 to").locator(".added")).to_have_text("+2")


def test_a_number_of_the_paper_leads_to_its_measurements_also_in_the_report(lab, page):
    author = Author(lab)
    quote = "A language model wrote this paper's prose and the experiment's code."
    script_rubrics(lab.model, *((quote, word) for word in ("best", "value", "score", "unicorn")))
    lab.model.intercept = lambda request: author.answer(request) or by_the_word(request)
    lab.run(4, 1, "--until", "ors", ors__place="apptainer", ors__leaves=4)
    best = lab.json("status")["best"]["node_id"]
    numbers = json.loads(author.file("gate.json").read_text())["numbers"]
    confirmation = lab.events("confirmation_finished")[0]["confirmation"]
    repeat = next(c for c in confirmation["contenders"] if c["node_id"] == best)["repeats"][0]
    for address in (start_dashboard(lab, "2"), (lab.checkpoint / "report.html").as_uri()):
        page.goto(address)
        page.get_by_role("link", name="paper").click()
        expect(page.locator(".number")).to_have_count(len(numbers))
        assert page.locator("article img").first.evaluate("img => img.naturalWidth") > 500
        page.locator("td .number").filter(has_text=numbers[0]["text"]).first.click()
        row = f"{repeat['seed']} {repeat['values']['score']:.5g}"
        expect(page.locator(".evidence").get_by_role("row", name=row)).to_be_visible()
        page.locator(".evidence").get_by_role("link", name=best).click()
        expect(page.locator(".node h2")).to_contain_text(best)
        page.get_by_role("link", name="grade").click()
        expect(page.locator(".leaf", has=page.locator(".failed"))).to_contain_text("is nowhere")
        page.get_by_role("link", name="ideas").click()
        expect(page.locator(".card", has=page.locator(".pursued"))).to_contain_text("Method 1")
    expect(button(page, "Resume…")).to_have_count(0)


def test_a_paper_that_was_edited_or_overtaken_says_so(lab, page):
    (author := Author(lab)).run(2)
    page.goto(start_dashboard(lab, "2") + "/paper")
    expect(page.locator("article")).to_contain_text("Numbers matter.")
    expect(page.locator("main .bad")).to_have_count(0)
    author.file("paper.md").write_text(author.markdown.replace("Numbers matter.", "Mine."))
    expect(page.locator("article")).to_contain_text("Mine.")
    expect(page.locator("main .bad")).to_contain_text("edited after the PDF")
    lab.call("resume", "--until", "search", *settings(4))
    expect(page.locator("main .bad").first).to_contain_text("before the latest nodes")


def test_markup_stays_text_in_pages_the_terminal_and_the_csv(lab, page):
    author = Author(lab)
    lab.describe("evaluate: python3 /evaluator/score.py\nmetric: score\ngoal: maximize", MARKUP)
    author.texts["method"] = f"We use `{MARKUP}` and [this](javascript:alert(1))."
    name = MARKUP.replace("/", "")
    lab.model.script = lambda idea: [
        call("write_file", path=name, content=MARKUP),
        "echo 2 > value.txt",
        call("finish", summary=MARKUP),
    ]
    plan = filled({"proposals": [{"label": "improve", "direction": f"=1+1 Idea 1 {MARKUP}"}]})
    lab.model.intercept = lambda r: plan if kind_of(r) == "planner" else author.answer(r)
    author.run(2)
    page.on("dialog", lambda _: page.evaluate("throw 'it ran'"))
    live = start_dashboard(lab)
    views = ("tree/node_0001", "compare", "ideas", "paper")
    addresses = [
        f"{start}#/{lab.checkpoint.name}/{view}"
        for start in (live, (lab.checkpoint / "report.html").as_uri())
        for view in views
    ]
    for address in (live, *addresses):
        page.goto("about:blank")
        page.goto(address)
        expect(page.locator("main")).to_contain_text("<b id=injected>")
        expect(page.locator("#injected, img[src=x], a[href^=javascript]")).to_have_count(0)

    said = lab.call("watch").stdout + lab.call("logs", "2", "1").stdout
    assert "<b id=injected>\\x1b]0" in said
    assert "\x1b" not in said
    lab.call("export", "2", "out")
    with (lab.path / "out/nodes.csv").open(encoding="utf-8-sig", newline="") as stream:
        root, child = csv.DictReader(stream)
    assert child["direction"].startswith("'=1+1 Idea 1 <img")
    assert (child["parent_id"], float(child["score"])) == (
        root["node_id"],
        lab.reports()[1]["metrics"]["score"],
    )


def test_an_open_page_outlives_a_lost_connection(lab, page):
    lab.run(2)
    page.goto(start_dashboard(lab, "2"))
    expect(page.locator(".summary")).to_contain_text("2 success")
    page.route("**/runs/**", lambda route: route.abort())
    expect(page.get_by_role("status")).to_contain_text("does not answer")
    page.get_by_role("link", name="node_0000").first.click()
    lab.call("resume", *settings(3))
    page.unroute("**/runs/**")
    expect(page.locator(".summary")).to_contain_text("3 success")
    expect(page.get_by_role("status")).to_be_hidden()
    expect(page.locator(".node h2")).to_contain_text("node_0000")
    eventually(lambda: page.evaluate("view.tab.map.places.length") == 3)
