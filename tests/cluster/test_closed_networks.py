"""Compute nodes without internet: the relay, a served model, and what `doctor` says of them."""

import json
import os
import signal
import subprocess
import sys
import urllib.request
from urllib.error import HTTPError

import psutil
import pytest

from ari_hpc.llm.endpoints import served_file
from ari_scheduler.processes import Process
from tests.support.cluster import assert_ran_on_slurm, queue
from tests.support.lab import KEY, REPOSITORY, eventually, settings, write_files

pytestmark = pytest.mark.usefixtures("cluster")

STAND_IN_FOR_VLLM = f"""#!{sys.executable}
import os, sys, time
sys.path.insert(0, "{REPOSITORY}")
from tests.support.scripted_model import ScriptedModel
model = ScriptedModel(int(sys.argv[sys.argv.index("--port") + 1]))
is_known = lambda: model.headers[-1]["Authorization"] == "Bearer " + os.environ["VLLM_API_KEY"]
model.intercept = lambda request: None if is_known() else (401, {{}})
time.sleep(300)
"""


def relay_of(lab):
    return json.loads((lab.checkpoint / "relay.json").read_text())


def test_the_key_stays_with_the_relay_and_jobs_find_a_restarted_one(lab):
    is_restarted = False
    lab.model.script = lambda n: [f"echo {n} >value.txt", *["sleep 1"] * 70 * (not is_restarted)]
    lab.call("submit", "experiment", *settings(3, 1, llm__relay=True))
    eventually(lambda: lab.model.loops_begun)
    jobs = [
        p
        for p in psutil.process_iter(["cmdline"])
        if str(lab.checkpoint) in (p.info["cmdline"] or ())
    ]
    keys = {p.pid: p.environ()["OPENAI_API_KEY"] for p in jobs}
    first = relay_of(lab)
    assert keys.pop(first["process"]["pid"]) == KEY
    [token] = set(keys.values())
    assert (len(keys), token != KEY) == (2, True), "the head job and its task have only a token"
    with pytest.raises(HTTPError, match="401"):
        urllib.request.urlopen(f"{first['url']}/models")

    os.kill(first["process"]["pid"], signal.SIGKILL)
    lab.call("model", "relay")
    is_restarted = True
    assert_ran_on_slurm(lab, 3)
    assert lab.model.loops_begun == [1, 2]
    assert {headers["Authorization"] for headers in lab.model.headers} == {f"Bearer {KEY}"}
    files = [file.read_bytes() for file in lab.checkpoint.rglob("*") if file.is_file()]
    assert not any(secret.encode() in content for content in files for secret in (KEY, token))
    eventually(lambda: not Process(**relay_of(lab)["process"]).is_running_here(), 30)


def test_a_relay_serves_local_tasks_and_leaves_a_program_its_key(lab):
    lab.run(2, llm__relay=True, llm__relay_host="127.0.0.1")
    program = """from ari_hpc.public import start_run
for relay in (True, False):
    given = {"bfts.max_total_nodes": 2, "llm.relay": relay, "llm.relay_host": "127.0.0.1"}
    assert start_run("experiment", given).wait().state == "finished"
"""
    subprocess.run([sys.executable, "-c", program], cwd=lab.path, env=lab.env, check=True)
    assert {headers["Authorization"] for headers in lab.model.headers} == {f"Bearer {KEY}"}


def test_proxy_variables_are_honoured(lab):
    lab.env.update(
        OPENAI_BASE_URL="http://model.invalid/v1", http_proxy=lab.model.url.removesuffix("/v1")
    )
    lab.run(2, 1, "--backend", "slurm", llm__relay=True)
    lab.call("resume", *settings(3, llm__relay=False))
    assert {headers["Host"] for headers in lab.model.headers} == {"model.invalid"}
    assert len(lab.reports()) == 3


def test_a_run_names_a_model_that_a_job_serves(lab):
    write_files(lab.path, {"bin/vllm": STAND_IN_FOR_VLLM}).joinpath("bin/vllm").chmod(0o755)
    lab.env["PATH"] = f"{lab.path}/bin:{lab.env['PATH']}"
    name = f"test-{os.getpid()}"
    wanted = settings(2, llm__server=name)
    assert "is not up" in lab.call("run", "experiment", *wanted, code=2).stderr
    lab.call("model", "serve", name, "--weights", "some/model")
    try:
        assert "served already" in lab.call("model", "serve", name, "--weights", "x", code=2).stderr
        eventually(served_file(name).exists)
        lab.call("submit", "experiment", *wanted)
        assert lab.ending()["best"]["metrics"]["score"] == 1
        assert not lab.model.requests
    finally:
        lab.call("model", "stop", name)
    eventually(lambda: not queue(lab), 30)
    assert not served_file(name).exists()


def test_doctor_tries_a_compute_node(lab):
    findings = lab.json("doctor")
    remote = {each["subject"] for each in findings if each["machine"].startswith("compute node n")}
    assert remote == {"shared folder", "sandbox", "model"}
    assert list((lab.path / "checkpoints").iterdir()) == []


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [
        ({"slurm__setup": "export http_proxy=http://127.0.0.1:9 no_proxy="}, "llm.relay"),
        ({"slurm__setup": "echo python: not found; exit 127"}, "python: not found"),
        ({"slurm__partition": "gpu", "slurm__gpus": 1}, "No GPU works"),
        ({"slurm__partition": "none"}, "no partition `none`"),
    ],
)
def test_doctor_names_the_fix(lab, wrong, advice):
    said = lab.call("doctor", *settings(**wrong), code=1).stdout
    assert (said.count("FAIL"), advice in said) == (1, True)
