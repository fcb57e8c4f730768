import http.client
import json
import shutil
import socket
import stat
from urllib.parse import quote, urlsplit

import psutil
import pytest

from tests.support.browser import start_dashboard
from tests.support.lab import eventually, settings


def ask(address, path, method="GET", body=None, **headers):
    """With the path as it is, which a library would tidy."""
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request(method, path if path[:1] == "/" else parts.path + path, body, headers)
    response = connection.getresponse()
    return response.status, response.read()


def test_without_the_token_or_from_elsewhere_nothing_is_given_or_done(lab):
    lab.run(2)
    address, run = start_dashboard(lab), lab.checkpoint.name
    token = urlsplit(address).path.strip("/")
    assert ask(address, "runs")[0] == 200
    for path in (
        "/",
        "/runs",
        f"/runs/{run}",
        f"/{token[:-1]}/",
        f"/{token}x/",
        "//runs",
        "/%C3%A9/",
    ):
        assert ask(address, path) == (403, b"")
    for headers in (
        {"Host": "other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert ask(address, "runs", **headers) == (403, b"")
        order = json.dumps({"settings": "bfts.max_total_nodes=3"})
        assert ask(address, f"runs/{run}/resume", "POST", order, **headers) == (403, b"")
    assert ask(address, f"runs/{run}/resume")[0] == 405
    assert lab.json("status")["budget"] == 2
    server = psutil.Process(lab.processes[-1].pid)
    assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}
    assert token not in " ".join(server.cmdline())


def test_no_path_leads_out_of_the_checkpoint(lab):
    lab.model.script = lambda idea: [f"echo 2 > value.txt; ln -s {lab.path}/private.txt link"]
    (lab.path / "private.txt").write_text("plum")
    lab.run(2)
    outside = shutil.copytree(lab.checkpoint, lab.path / "outside", symlinks=True)
    address, run = start_dashboard(lab), lab.checkpoint.name
    for path in (
        f"runs/{quote(str(outside), safe='')}",
        "runs/outside",
        "runs/..%2Foutside",
        f"runs/{run}/nodes/..",
        f"runs/{run}/nodes/..%2F..%2F..%2Fprivate.txt",
        f"runs/{run}/run.json",
        "../private.txt",
    ):
        status, body = ask(address, path)
        assert status in (400, 404), path
        assert b"plum" not in body
    status, body = ask(address, f"runs/{run}/nodes/node_0001")
    assert (status, b"link to" in body, b"plum" in body) == (200, True, False)


def test_an_update_reads_and_sends_only_what_is_new(lab):
    lab.run(12, 2)
    address, run = start_dashboard(lab), lab.checkpoint.name
    first = json.loads(ask(address, f"runs/{run}")[1])
    assert (first["is_whole"], len(first["nodes"])) == (True, 12)
    journal = lab.checkpoint / "journal.jsonl"
    lab.call("resume", *settings(13))
    with journal.open("r+b") as stream:  # to read this again would be an error
        stream.write(b"spoilt")
    second = json.loads(ask(address, f"runs/{run}/since/{first['seen']}")[1])
    assert not second["is_whole"]
    assert 1 <= len(second["nodes"]) <= 2
    assert second["status"]["nodes"]["success"] == 13
    assert json.loads(ask(address, f"runs/{run}/since/{second['seen']}")[1])["nodes"] == {}


def test_a_restored_or_damaged_checkpoint_is_shown_as_it_now_is(lab):
    lab.run(2)
    journal, address = lab.checkpoint / "journal.jsonl", start_dashboard(lab)
    backup = journal.read_bytes()
    lab.call("resume", *settings(4))
    assert json.loads(ask(address, "runs")[1])[0]["nodes"] == "4 of 4"
    journal.write_bytes(backup)
    assert json.loads(ask(address, "runs")[1])[0]["nodes"] == "2 of 4"
    assert b"has finished" in ask(address, f"runs/{lab.checkpoint.name}/resume", "POST", "{}")[1]
    lab.file(1, "node_report.json").write_text("")
    assert json.loads(ask(address, "runs")[1])[0]["state"] == "damaged"


def test_a_queued_run_is_asked_after_no_more_often_than_its_poll(lab, cluster):
    lab.wrap("sbatch", 'exec $REAL --hold "$@"')
    lab.call("submit", lab.experiment, "--set", "slurm.poll=1h")
    lab.wrap("squeue", f'echo >>{lab.path}/asked; exec $REAL "$@"')
    address = start_dashboard(lab)
    for _ in range(5):
        assert json.loads(ask(address, "runs")[1])[0]["state"] == "queued"
    assert (lab.path / "asked").read_text() == "\n"


def test_on_a_unix_socket_that_only_its_owner_can_open(lab):
    file = lab.path / "web.sock"
    start_dashboard(lab, "--socket", file)
    assert "Name another --socket" in lab.call("web", "--socket", file, code=2).stderr
    lab.processes[-1].kill()
    lab.processes[-1].wait()
    address = start_dashboard(lab, "--socket", file)
    assert f"ssh -N -L 8750:{file} " in lab.last_output()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(file))
        client.sendall(f"GET {urlsplit(address).path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
        assert b" 200 " in client.recv(20)
    lab.processes[-1].send_signal(2)
    eventually(lambda: not file.exists())
    assert lab.processes[-1].wait() == 0


@pytest.mark.parametrize("out", ["experiment/experiment.md", "nowhere/a.html"])
def test_a_report_overwrites_no_other_kind_of_file(lab, out):
    lab.run(1)
    assert "Name an .html file" in lab.call("report", "--out", out, code=2).stderr
