"""Checkpoints as released versions stored them. They are never made again, and must always open."""

import hashlib
import json
import tarfile
from pathlib import Path

import pytest

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.sources import source_hashes
from ari_hpc.domain.report import NodeReport
from tests.support.authors import Author
from tests.support.lab import settings, write_files

RELEASED_FORMATS = [1]
pytestmark = pytest.mark.parametrize("version", RELEASED_FORMATS)


def unpack(lab, version, name):
    """Returns the bytes of its finished nodes' files."""
    with tarfile.open(Path(__file__).parent / f"format_{version}/{name}.tar.xz") as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall(lab.path / "checkpoints")
    return {f: f.read_bytes() for f in lab.checkpoint.glob("nodes/**/*") if f.is_file()}


def test_a_finished_run_opens_whole_and_goes_on(lab, version):
    stored = unpack(lab, version, "finished")
    run, status = lab.checkpoint.name, lab.json("status")
    assert (status["state"], status["verdict"], status["stage"]) == ("finished", "improved", "ors")
    assert status["best"]["metrics"]["score"] == pytest.approx(6.07224, abs=1e-5)
    assert lab.json("usage")["tokens"] == {"spent": 51_644, "budget": 1_000_000}
    assert [lab.json("show", run, n)["status"] for n in range(4)].count("success") == 3
    assert "+6" in lab.call("diff", run, "best").stdout
    assert "node_0003  [4/4]" in lab.call("logs").stdout
    assert lab.json("logs", run, "best")
    assert "node_0003" in lab.call("memory", "search", "score").stdout
    assert status["ear_digest"] in lab.call("ear", "verify").stdout
    assert "The gate passes" in lab.call("gate").stdout
    assert lab.json("ors", "score", lab.checkpoint / "ors/graded.json") == {"score": 0}
    for words in (["memory", "audit"], ["paper", "--typeset"], ["export", run, "out"], ["report"]):
        lab.call(*words)
    assert "The word word0 is nowhere." in (lab.checkpoint / "report.html").read_text()

    author = Author(lab)
    lab.model.script = lambda idea: ["echo 50 >value.txt"]
    lab.call("resume", "--until", "paper", *settings(5))
    assert "node 4" in author.section("Abstract")
    assert {file: file.read_bytes() for file in stored} == stored


def test_an_interrupted_run_adopts_its_report_and_finishes(lab, version):
    stored = unpack(lab, version, "interrupted")
    assert lab.json("status")["state"] == "interrupted"
    lab.call("resume")
    assert [report["status"] for report in lab.reports()] == ["success"] * 5
    assert len(lab.model.loops_begun) == 2, "of three under way, one had left its report"
    assert lab.json("status")["verdict"] == "improved"
    assert {file: file.read_bytes() for file in stored} == stored


def test_its_sources_are_checked_and_its_secrets_not_published(lab, version):
    unpack(lab, version, "finished")
    root = lab.file(0, "node_report.json")
    report = json.loads(root.read_text())
    report["files_changed"]["inherited_unchanged"].append({"path": ".netrc"})
    write_files(lab.checkpoint, {"start/.netrc": "hush", "nodes/node_0000/work/.netrc": "hush"})
    paths = PathManager(lab.checkpoint)
    hashes = source_hashes(paths, NodeReport(**report), lab.file(0, "work"))
    assert hashes == {"value.txt": hashlib.sha256(b"0.5\n").hexdigest()}
    lab.file(0, "work/value.txt").unlink()
    lab.file(0, "work/value.txt").write_text("0.1\n")
    assert "work/value.txt of node_0000" in lab.call("ear", "build", code=1).stderr
