"""Secrets enter nothing, and a checkpoint is as private as its experiment."""

import json
import os
import shutil
import stat

import pytest

from ari_hpc.checkpoint.data_folder import list_data
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.errors import BadInput
from ari_hpc.settings.schema import FileSettings, SandboxSettings, Settings
from tests.support.authors import Author
from tests.support.lab import KEY, settings, write_files

PRIVATE_KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nhush\n"


@pytest.mark.parametrize(
    ("name", "content", "is_secret"),
    [
        *((name, "", True) for name in (".env", "a/.ENV.local", "prod.env", "a/secrets/b.txt")),
        *((name, "", True) for name in ("id_rsa", "credentials.json", ".aws/config", "tls.key")),
        ("notes.txt", PRIVATE_KEY, True),
        ("account.json", json.dumps({"private_key": PRIVATE_KEY}), True),
        ("login.py", f"token = 'hf_{'a' * 34}'", True),
        *((name, "", False) for name in ("environment.py", "secrets.py", "tokenizer.json")),
        ("parse.py", "if line == '-----BEGIN RSA PRIVATE KEY-----': task-name", False),
        ("decks/crash.key", "", False),
    ],
)
def test_what_is_a_secret(tmp_path, name, content, is_secret):
    file = write_files(tmp_path, {name: content}) / name
    assert Secrets(["decks/"]).is_secret(name, file) == is_secret


def test_secrets_reach_nothing_and_the_user_is_told(lab):
    author = Author(lab)
    secrets = {
        "start/.netrc": "hush",
        "start/src/config.py": f"key = '{KEY}'  # hush",
        "evaluator/id_rsa": "hush",
        "data/deep/notes.txt": PRIVATE_KEY,
        "data/.git/config": "hush",
        ".aws/config": "hush",
        "store/credentials.json": "hush",
    }
    lab.write(secrets | {"store/table.csv": "1"})
    (lab.experiment / "start/harmless").symlink_to("../.aws/config")
    (lab.experiment / "data/store").symlink_to("../store")
    made = "printf 'hu%s' sh | tee .env made.log.pem"
    lab.model.script = lambda n: [f"echo 2 >value.txt; grep -R 'hus[h]' . /data; {made} >/dev/null"]
    told = author.run(2).stderr
    assert all(name in told for name in secrets)
    assert "hush" not in json.dumps(lab.model.requests)
    files = (file for file in lab.checkpoint.rglob("*") if file.is_file())
    assert [file for file in files if b"hush" in file.read_bytes()] == []
    assert (lab.checkpoint / "ear/data/store/table.csv").exists()


def test_a_goal_that_holds_the_key_is_refused(lab):
    lab.describe("", f"Call the server with {KEY}.")
    assert KEY not in lab.run(1, code=2).stderr
    assert not lab.checkpoints


def test_an_earlier_run_inside_start_or_data_is_left_out(lab):
    lab.run(1)
    for part in ("start", "data"):
        shutil.copytree(lab.checkpoint, lab.experiment / part / "old")
    lab.model.script = lambda n: ["find . /data -name 'score*' >seen"]
    assert "start/old" in lab.run(2).stderr
    assert lab.json("status")["left_out"] == ["start/old", "data/old"]
    assert lab.file(1, "work/seen").read_text() == ""


@pytest.mark.parametrize(
    ("path", "mode", "expected"),
    [
        ("start/value.txt", 0o644, 0o755),
        ("start/value.txt", 0o600, 0o700),
        ("data/people.csv", 0o640, 0o750),
        ("evaluator", 0o700, 0o700),
        ("..", 0o700, 0o700),
    ],
)
def test_a_checkpoint_is_no_more_readable_than_its_experiment(lab, path, mode, expected):
    umask = os.umask(0o022)
    try:
        lab.write({"data/people.csv": ""})
        for each in (lab.path, lab.experiment, *lab.experiment.rglob("*")):
            each.chmod(0o755 if each.is_dir() else 0o644)
        (lab.experiment / path).chmod(mode)
        lab.run(1, measure__confirm_top=0)
    finally:
        os.umask(umask)
    assert stat.S_IMODE(lab.checkpoint.stat().st_mode) == expected


def test_links_in_data_lead_somewhere_in_the_sandbox(lab):
    write_files(lab.path, {"far/a": "1\n", "experiment/near/b": "2\n", "experiment/data/c": "4\n"})
    links = {"a": lab.path / "far/a", "near": "../near", "d": "c", "e": lab.experiment / "data/c"}
    for name, target in links.items():
        (lab.experiment / "data" / name).symlink_to(target)
    total = "cat /data/a /data/near/b /data/d /data/e | paste -sd+"
    lab.write({"evaluator/score.sh": f'echo "{{\\"score\\": $(($({total})))}}"'})
    assert "files.allow_outside" in lab.run(1, code=2).stderr
    lab.run(1, files__allow_outside=True)
    assert lab.reports()[0]["metrics"]["score"] == 11
    (lab.path / "far/a").write_text("9\n")
    assert "data/a has changed" in lab.call("resume", *settings(2), code=2).stderr


def test_a_link_in_data_that_leads_nowhere_is_refused_and_one_into_a_bind_is_left(tmp_path):
    data = write_files(tmp_path / "experiment/data", {"a": ""})
    (data / "b").symlink_to(write_files(tmp_path / "sets", {"b": ""}) / "b")
    assert (
        list_data(data, Settings(sandbox=SandboxSettings(binds=[f"{tmp_path}/sets"]))).links == {}
    )
    (data / "c").symlink_to("gone")
    with pytest.raises(BadInput, match="data/c leads nowhere"):
        list_data(data, Settings(files=FileSettings(allow_outside=True)))
