import json

import pytest

from ari_hpc.errors import BadInput
from ari_hpc.ors.rubric import TaskNode, freeze, read_rubric
from ari_hpc.ors.rubric_audit import audit_rubric
from tests.support.graders import PAPER, leaf, script_rubrics, task, write_rubric
from tests.support.lab import settings

PUBLISHED = {
    "all-in-one": 0.7139351851851852,
    "rice": 0.18568121693121692,
    "semantic-self-consistency": 0.9099999999999999,
}


def test_paperbenchs_rubrics_load_and_pass_the_audit(shared_data):
    rubrics = {file.stem: read_rubric(file) for file in shared_data.glob("paperbench/*.json")}
    assert (len(rubrics), len(rubrics["pinn"].leaves)) == (7, 1963)
    assert all(audit_rubric(rubric).passed for rubric in rubrics.values())


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_published_scores_follow_from_the_leaves_alone(lab, shared_data, name):
    graded = json.loads((shared_data / f"paperbench/graded/{name}.json").read_text())
    assert graded["score"] == PUBLISHED[name]
    for parent in (graded, *graded["sub_tasks"]):
        parent["score"] = 0.5 if parent["sub_tasks"] else parent["score"]
    (file := lab.path / "graded.json").write_text(json.dumps(graded))
    assert lab.json("ors", "score", file) == {"score": PUBLISHED[name]}


def test_a_file_as_people_save_it(tmp_path):
    clean = write_rubric(tmp_path / "a.json", leaf("a"))
    text = json.dumps(json.loads(clean.read_text()), indent=1).replace(
        "Code Development", "code_development"
    )
    text = text.replace("sub_tasks", "Sub-Tasks")
    (tmp_path / "b.json").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert read_rubric(tmp_path / "b.json") == read_rubric(clean)


def nested(depth):
    return leaf("deep") if depth == 0 else task("level", nested(depth - 1))


@pytest.mark.parametrize(
    ("tasks", "root", "message"),
    [
        (
            [task("t", leaf("a"), leaf("b", "Code Review"))],
            {},
            r'`b` has `task_category` "Code Review".\nIt should be .Code Dev',
        ),
        ([leaf("a", None)], {}, "`a` is not valid.\nA leaf needs a `task_category`"),
        ([leaf("a", weight=-1)], {}, "`a` has `weight` -1"),
        ([leaf("a", weight=float("nan"))], {}, "`a` has `weight` NaN"),
        ([{"id": "a", "weight": 1}], {}, "`a` has no `requirements`"),
        (["a"], {}, "a task is not valid"),
        ([nested(60)], {}, "nests more than 40 deep"),
        (
            [leaf("a")],
            {"execution_profile": {"modules": ["/tmp/evil"]}},
            "execution_profile.modules",
        ),
        (
            [leaf("a")],
            {"execution_profile": {"options": ["--wrap=x"]}},
            "execution_profile.options",
        ),
    ],
)
def test_a_broken_rubric_is_refused_with_its_cause(tmp_path, tasks, root, message):
    with pytest.raises(BadInput, match=message):
        read_rubric(write_rubric(tmp_path / "rubric.json", *tasks, **root))


def test_an_ungraded_rubric_has_no_score(lab):
    assert (
        "`a` has no score"
        in lab.call("ors", "score", write_rubric(lab.path / "r.json", leaf("a")), code=2).stderr
    )


def test_the_audit():
    quoted = {"paper_quote": "adds one for each\nsheep"}
    leaves = [
        leaf("sound") | quoted,
        leaf("sound") | quoted | {"id": "again"},
        leaf("vague") | quoted | {"requirements": "The counts are reasonably close."},
        leaf("taste") | quoted | {"requirements": "The code is elegant and novel."},
        leaf("invented") | {"paper_quote": "We count goats."},
    ]
    audit = audit_rubric(TaskNode(**task("root", *leaves)), PAPER)
    assert [(flag.id, flag.kind) for flag in audit.flags] == [
        ("again", "duplicate"),
        ("vague", "vague_qualifier"),
        ("taste", "unverifiable"),
        ("invented", "no_paper_evidence"),
    ]
    assert not audit.passed


def test_a_rubric_is_made_again_if_flagged_and_then_frozen(lab):
    (paper := lab.path / "paper.md").write_text(PAPER)
    loosely = "the mean count over ten fields is 41.75"
    script_rubrics(
        lab.model, *[("Goats are larger.", "goat")] * 4, *((loosely, word) for word in "abcd")
    )
    audit = lab.json("ors", "rubric", paper, *settings(ors__leaves=4))
    assert (audit["leaves"], audit["flags"]) == (4, [])
    assert "no_paper_evidence" in lab.model.asked("rubric_subtree")[1]["messages"][1]["content"]
    file = lab.path / "rubric.json"
    assert (
        read_rubric(file).leaves[0].paper_quote == "Over ten fields, the mean count is 41.75 sheep."
    )
    lab.call("ors", "check", file, "--paper", paper)
    assert "exists already" in lab.call("ors", "rubric", paper, code=2).stderr
    file.write_text(file.read_text().replace('"weight": 2', '"weight": 3'))
    assert "changed since it was frozen" in lab.call("ors", "check", file, code=2).stderr


def test_a_scan_has_no_text(lab):
    from PIL import Image

    Image.new("RGB", (600, 800), "white").save(lab.path / "scan.pdf")
    (lab.path / "torn.pdf").write_bytes(b"%PDF-1.7\n")
    for words in (["ors", "rubric"], ["audit"], ["review"]):
        assert "run OCR" in lab.call(*words, "scan.pdf", code=2).stderr
    assert "torn.pdf cannot be read" in lab.call("audit", "torn.pdf", code=2).stderr
    assert not lab.model.requests


def test_a_frozen_rubric_can_be_read_through_links(tmp_path):
    for name in ("kept", "linked"):
        (tmp_path / name).mkdir()
    rubric = TaskNode(id="a", requirements="It runs.", weight=1, task_category="Code Execution")
    freeze(rubric, tmp_path / "kept/rubric.json")
    for file in (tmp_path / "kept").iterdir():
        (tmp_path / "linked" / file.name).symlink_to(file)
    assert read_rubric(tmp_path / "linked/rubric.json").requirements == "It runs."
