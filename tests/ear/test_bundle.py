import asyncio
import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ari_hpc.ear.build import Contents
from ari_hpc.harness.allocation import Allocation
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.view import View
from tests.support.lab import Lab, write_files
from tests.support.scripted_model import ScriptedModel

SOLVE = """import os
number = float(open("/work/value.txt").read()) * float(open("/data/in put/factor.txt").read())
os.listdir("empty")
number += len(open(os.getcwd() + "/data/own.log").read()) + os.path.exists("/evaluator/score.sh")
open("answer.txt", "w").write(str(number + int(os.environ["ARI_SEED"])))
"""
PLANTED = (
    "echo KEY=hunter2 | tee .env .ENV.local server.pem id_ed25519; mkdir secrets; cp .env secrets/a; "
    "printf -- '-----BEGIN OPENSSH PRIVATE KEY-----\\nhunter2' >innocent.txt; ln -s /etc/passwd out"
)


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """One run for all these tests, which work on copies of its bundle."""
    model = ScriptedModel()
    lab = Lab(tmp_path_factory.mktemp("ear"), model)
    lab.describe("run: ./go\nevaluate: sh /evaluator/score.sh\nmetric: score\ngoal: maximize")
    lab.write(
        {
            "start/solve.py": SOLVE,
            "start/data/own.log": "GET /data/a.csv",
            "start/.gitignore": "*",
            "start/.gitattributes": "* text eol=crlf export-ignore",
            "start/go": "#!/bin/sh\npython3 linked.py\n",
            "data/in put/factor.txt": "3",
            "evaluator/score.sh": 'test -n "$ARI_RUN_SECONDS" && echo "{\\"score\\": $(cat answer.txt)}"',
        }
    )
    (lab.experiment / "start/go").chmod(0o755)
    (lab.experiment / "start/empty").mkdir()
    (lab.experiment / "start/linked.py").symlink_to("solve.py")
    model.script = lambda idea: [f"echo {idea} > value.txt; touch model.pt 日本語.txt; {PLANTED}"]
    lab.run(3)
    lab.digest = lab.call("ear", "build").stdout.strip()
    yield lab
    model.shutdown()


@pytest.fixture
def bundle(searched, tmp_path):
    return shutil.copytree(searched.checkpoint / "ear", tmp_path / "bundle")


def files_in(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def test_the_digest_is_as_specified(searched, bundle):
    listed = sorted(files_in(bundle).items())
    files = [
        {"path": p, "sha256": hashlib.sha256(c).hexdigest(), "size": len(c)}
        for p, c in listed
        if p != "manifest.lock"
    ]
    text = json.dumps(
        {"version": 1, "files": files}, sort_keys=True, separators=(",", ":"), ensure_ascii=False
    )
    assert searched.digest == hashlib.sha256(text.encode()).hexdigest()
    assert searched.call("ear", "verify").stdout.strip() == searched.digest


def test_another_folder_time_zone_and_umask_give_the_same_bytes(searched, bundle, tmp_path):
    moved = shutil.copytree(searched.checkpoint, tmp_path / "else where", symlinks=True)
    shutil.rmtree(moved / "ear")
    write_files(tmp_path, {"matplotlibrc": "axes.linewidth: 9"})
    elsewhere = {
        "env": searched.env | {"TZ": "Asia/Tokyo", "PYTHONHASHSEED": "7"},
        "umask": 0o077,
        "cwd": tmp_path,
    }
    for words in (["build", moved], ["publish", moved, "--out", tmp_path / "a.tar.gz"]):
        subprocess.run([*searched.program, "ear", *words], check=True, **elsewhere)
    assert files_in(moved / "ear") == files_in(bundle)
    searched.call("ear", "publish", bundle, "--out", tmp_path / "b.tar.gz")
    assert (tmp_path / "a.tar.gz").read_bytes() == (tmp_path / "b.tar.gz").read_bytes()


def test_secrets_outputs_and_links_that_leave_are_left_out(searched, bundle):
    assert not searched.file(2, "work/.env").exists()
    packed = files_in(bundle)
    code = {path.removeprefix("code/") for path in packed if path.startswith("code/")}
    assert code == {
        "data/own.log",
        "solve.py",
        "go",
        "value.txt",
        "日本語.txt",
        ".gitignore",
        ".gitattributes",
    }
    assert not any(
        b"hunter2" in content or bytes(searched.path) in content for content in packed.values()
    )
    assert b"code/out" in packed["README.md"]


def test_a_large_file_is_listed_by_its_hash(tmp_path, monkeypatch):
    monkeypatch.setattr("ari_hpc.ear.build.LARGEST_FILE", 3)
    found = Contents()
    found.add_folder("data", write_files(tmp_path, {"big": "1234", "small": "123"}))
    assert list(found.files) == ["data/small"]
    assert [item.sha256 for item in found.too_large] == [hashlib.sha256(b"1234").hexdigest()]


def test_it_reproduces_the_best_measurement_in_a_clean_sandbox(searched, bundle, tmp_path):
    async def reproduce():
        (scratch := tmp_path / "scratch").mkdir()
        async with Allocation(Runtime.require("apptainer"), View(None), scratch).sandbox(
            bundle, [], {}
        ) as sandbox:
            return await sandbox.run("test ! -e /data -a ! -e /evaluator && bash reproduce.sh", 60)

    done = asyncio.run(reproduce())
    assert done.exit_code == 0, done.text
    for name, report in (("baseline", searched.reports()[0]), ("best", searched.reports()[2])):
        lines = (bundle / f"reproduced/{name}.jsonl").read_text().splitlines()
        assert [*map(json.loads, lines)] == [repeat["values"] for repeat in report["repeats"]]
    searched.call("ear", "verify", bundle)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda bundle: (bundle / "code/value.txt").write_text("3\n"),
            "code/value.txt has changed",
        ),
        (lambda bundle: (bundle / "LICENSE").unlink(), "LICENSE is missing"),
        (lambda bundle: (bundle / "code/os.py").touch(), "code/os.py is not listed"),
        (lambda bundle: (bundle / "manifest.lock").write_text("{"), "manifest.lock is damaged"),
    ],
)
def test_any_change_fails_verify(searched, bundle, change, message):
    change(bundle)
    assert message in searched.call("ear", "verify", bundle, code=1).stderr


def test_through_a_git_remote(searched, bundle, tmp_path):
    subprocess.run(["git", "init", "-q", "--bare", remote := tmp_path / "remote.git"], check=True)
    for _ in range(2):
        searched.call("ear", "publish", "--git", os.path.relpath(remote, searched.path))
    searched.call("ear", "clone", remote, tmp_path / "copy", "--expect-sha256", searched.digest)
    assert files_in(tmp_path / "copy") == files_in(bundle)
    assert os.access(tmp_path / "copy/reproduce.sh", os.X_OK)
    branch = f"{remote}#ear-{searched.digest[:12]}"
    refused = searched.call(
        "ear", "clone", branch, tmp_path / "other", "--expect-sha256", "0" * 64, code=1
    )
    assert searched.digest in refused.stderr
    assert not (tmp_path / "other").exists()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../escaped", tarfile.REGTYPE),
        ("code/../../escaped", tarfile.REGTYPE),
        ("link", tarfile.SYMTYPE),
        ("LICENSE", tarfile.REGTYPE),
        (".git/config", tarfile.REGTYPE),
        ("extra", tarfile.REGTYPE),
    ],
)
def test_a_hostile_archive_is_refused_before_anything_is_unpacked(
    searched, bundle, tmp_path, name, kind
):
    with tarfile.open(file := tmp_path / "bad.tar.gz", "w:gz") as archive:
        archive.add(bundle, ".")
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, str(tmp_path)
        archive.addfile(member, io.BytesIO())
    done = searched.call(
        "ear", "clone", file, tmp_path / "in/copy", "--expect-sha256", searched.digest, code=1
    )
    assert name in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"bundle", "bad.tar.gz"}


class Zenodo(BaseHTTPRequestHandler):
    """The deposit API, as far as its documentation's quick start goes."""

    def log_message(self, *_):
        pass

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def do_GET(self):
        self.reply(200, self.server.stored[self.path])

    def do_POST(self):
        body, site = self.rfile.read(int(self.headers["Content-Length"])), self.server.url
        if self.headers["Authorization"] != "Bearer made-up":
            return self.reply(401, {"message": "The server could not verify you.", "status": 401})
        self.server.stored[self.path] = body
        if self.path.startswith("/api/files/"):
            return self.reply(201, {"checksum": f"md5:{hashlib.md5(body).hexdigest()}"})
        links = {
            "bucket": f"{site}/api/files/b",
            "html": f"{site}/deposit/5",
            "publish": f"{site}/publish",
        }
        return self.reply(201 if self.command == "POST" else 200, {"id": 5, "links": links})

    do_PUT = do_POST


def test_through_a_zenodo_draft(searched, bundle, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Zenodo) as server:
        server.url, server.stored = f"http://127.0.0.1:{server.server_port}", {}
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        words = ["ear", "publish", "--zenodo-url", server.url, "--author", "Test Collaboration"]
        monkeypatch.setitem(searched.env, "ZENODO_TOKEN", "wrong")
        assert "Check ZENODO_TOKEN" in searched.call(*words, code=1).stderr
        searched.env["ZENODO_TOKEN"] = "made-up"
        assert f"{server.url}/deposit/5" in searched.call(*words).stdout
        upload = f"/api/files/b/ear-{searched.digest[:12]}.tar.gz"
        assert list(server.stored) == [
            "/api/deposit/depositions",
            upload,
            "/api/deposit/depositions/5",
        ]
        assert (
            searched.digest
            in json.loads(server.stored["/api/deposit/depositions/5"])["metadata"]["description"]
        )
        searched.call(
            "ear",
            "clone",
            server.url + upload,
            tmp_path / "copy",
            "--expect-sha256",
            searched.digest,
        )
        server.shutdown()
    assert files_in(tmp_path / "copy") == files_in(bundle)
