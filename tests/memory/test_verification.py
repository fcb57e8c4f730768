import json
import shutil

import pytest

from tests.support.scripted_model import call


@pytest.fixture
def searched(lab):
    lab.model.script = lambda idea: [
        call("add_memory", text="The score is 987654.", kind="reflection"),
        f"echo {'oops' if idea == 2 else idea} > value.txt",
    ]
    return lab


def test_reports_become_typed_records_and_only_backed_ones_are_verified(searched):
    searched.run(4)
    kinds = [
        [json.loads(line)["kind"] for line in searched.file(node, "memory.jsonl").open()]
        for node in range(3)
    ]
    assert kinds == [
        ["experiment_result"],
        ["reflection", "experiment_result", "reflection"],
        ["reflection", "failure_case", "reflection"],
    ]
    context = searched.read("verified_context.json")
    assert context["lineage"] == [*searched.reports()[3]["ancestor_ids"], "node_0003"]
    results = [
        each["metrics"] for each in context["records"] if each["kind"] == "experiment_result"
    ]
    assert results == [{"score": 0.5}, {"score": 1}, {"score": 3}]
    assert "987654" not in json.dumps(context["records"])
    assert searched.json("memory", "audit")["discrepancies"] == []
    (found,) = searched.json("memory", "search", searched.checkpoint, "oops")[:1]
    assert found["node_id"] == "node_0002"
    assert searched.json("memory", "search", "oops", "--node", 1) == []


def test_the_audit_finds_what_has_changed(searched):
    searched.run(4)
    searched.file(1, "work/value.txt").unlink()
    searched.file(0, "measured/measurements.json").write_text("[]")
    shutil.rmtree(searched.file(2, ""))
    memory = searched.file(3, "memory.jsonl")
    memory.write_text(memory.read_text().replace('"score":3.0', '"score":30.0') + "{broken\n")
    found = json.loads(searched.call("memory", "audit", "--json", code=1).stdout)["discrepancies"]
    assert [tuple(each.values()) for each in found] == [
        ("node_0000", "measured/measurements.json", "changed"),
        ("node_0001", "work/value.txt", "missing"),
        ("node_0002", "node_report.json", "missing"),
        ("node_0003", "memory.jsonl", "damaged"),
        ("node_0003", "memory.jsonl", "its numbers are not those of the report"),
    ]


def test_without_consolidation_the_context_still_rests_on_the_reports(searched):
    searched.env["ARI_MEMORY_CONSOLIDATE"] = "0"
    searched.run(2)
    assert len(searched.file(1, "memory.jsonl").read_text().splitlines()) == 1
    assert len(searched.read("verified_context.json")["records"]) == 2
    report = searched.file(1, "node_report.json")
    report.write_text(report.read_text().replace('"score": 1.0', '"score": 99.0'))
    assert "node_report.json  changed" in searched.call("memory", "audit", code=1).stdout


def test_letta_has_no_hosted_default(lab):
    done = lab.run(2, code=2, memory__backend="letta", memory__letta_url=lab.model.url)
    assert "needs `memory.embedding_url`" in done.stderr
