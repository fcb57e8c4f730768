import json
import os
import subprocess
import sys

import pytest

from tests.conftest import need
from tests.support.images import make_folder_image
from tests.support.lab import REPOSITORY, Lab, settings, write_files
from tests.support.scripted_model import ScriptedModel, call

ESCAPE = "\x1b]0;owned\x07[bold]"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("a, b 日本"), ScriptedModel())
    lab.model.script = lambda n: [
        f"echo {n} >value.txt; printf '{ESCAPE}' >note.txt",
        call("finish", summary=ESCAPE),
    ]
    lab.run(3)
    return lab


def test_status_and_list(finished):
    status = finished.json("status", "experi")
    assert status["nodes"] == {"pending": 0, "running": 0, "success": 3, "failed": 0}
    assert (status["best"]["node_id"], status["best"]["metrics"]["score"]) == ("node_0002", 2)
    assert finished.json("list") == [status]
    assert "3/3" in finished.call("list").stdout
    nodes = finished.json("list", status["run_id"])
    assert [node["parent_id"] for node in nodes] == [None, "node_0000", "node_0001"]
    assert "No run matches" in finished.call("status", "other", code=2).stderr


def test_show_diff_and_logs(finished):
    run = finished.checkpoint.name
    assert finished.json("show", run, "best") == finished.reports()[2]
    assert "-1\n+2\n" in finished.call("diff", run, "2").stdout
    assert "-0.5\n+2\n" in finished.call("diff", run, "node_0002", "--against", "root").stdout
    assert "node_0002  [3/3] score = 2" in finished.call("logs", run).stdout
    assert "bash: echo 1 >value.txt" in finished.call("logs", run, "1").stdout
    assert "has no node `9`" in finished.call("show", run, "9", code=2).stderr


@pytest.mark.parametrize("command", ["show", "diff", "logs"])
def test_a_models_text_cannot_command_the_terminal(finished, command):
    assert "\\x1b]0;owned\\x07[bold]" in finished.call(command, finished.checkpoint, "1").stdout


def test_export(finished):
    finished.call("export", finished.checkpoint, "out")
    out = finished.path / "out"
    assert (out / "code/value.txt").read_text() == "2\n"
    assert not (out / "code/value.txt").samefile(finished.file(2, "work/value.txt"))
    assert json.loads((out / "result.json").read_text())["verdict"] == "improved"
    assert "in use" in finished.call("export", finished.checkpoint, "out", code=2).stderr


def test_a_script_cannot_delete_by_a_part_of_an_id(finished):
    assert "--yes" in finished.call("delete", "experi", code=2).stderr
    assert finished.checkpoints


def test_status_loads_no_model_client(finished):
    command = [sys.executable, "-X", "importtime", "-m", "ari_hpc", "status", finished.checkpoint]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "pydantic" in loaded
    assert not loaded & {"openai", "mcp", "matplotlib", "submitit"}


def test_init_writes_an_experiment_that_runs_and_overwrites_nothing(lab):
    lab.call("init", "new")
    assert "exists already" in lab.call("init", "new", code=2).stderr
    lab.model.script = lambda n: ["sed -i 's|0.5]|0.5, 1 / 6]|' fit.py"]
    lab.call("run", "new", *settings(2))
    errors = [report["metrics"]["max_error"] for report in lab.reports()]
    assert errors == pytest.approx([0.21828, 0.05162], abs=1e-5)


def test_config_names_each_values_source(lab):
    lab.describe("bfts: {max_depth: 2}")
    write_files(lab.path, {"config/ari-hpc/config.yaml": "slurm: {time: 1:30:00}"})
    (lab.path / ".env").write_bytes(b"\xef\xbb\xbfARI_MODEL=from-dotenv\r\n")
    del lab.env["ARI_MODEL"]
    config = lab.json("config", "experiment", *settings(9))
    assert config["bfts.max_depth"] == {"value": 2, "source": "the front matter of experiment.md"}
    assert config["bfts.max_total_nodes"] == {"value": 9, "source": "--set"}
    assert config["bfts.max_react_steps"] == {"value": 80, "source": "default"}
    assert (config["slurm.time"]["value"], config["llm.model"]["value"]) == ("90m", "from-dotenv")


def test_an_image_is_built_listed_and_searched_in(lab):
    make_folder_image(lab.path / "tiny")
    (lab.path / "mine.def").write_text(f"Bootstrap: localimage\nFrom: {lab.path}/tiny\n")
    need(os.geteuid() == 0, "root, to build from a definition")
    sif = lab.call("image", "build", "mine.def").stdout.strip()
    assert {"image": sif, "kind": "SIF"} in lab.json("image", "list")
    lab.model.script = lambda n: ["ls /etc/tiny-image && echo 4 >value.txt"]
    lab.run(2, sandbox__image=sif)
    child = lab.reports()[1]
    assert child["metrics"]["score"] == 4
    assert child["image_digest"].startswith("sha256:")


def test_the_version_is_the_one_that_the_changelog_describes(lab):
    name, version = lab.call("--version").stdout.split()
    assert name == "ari-hpc"
    assert f"## {version.partition('.dev')[0]} " in (REPOSITORY / "CHANGELOG.md").read_text()
