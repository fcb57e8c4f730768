"""What every runtime promises, with every kind of image."""

import socket
from dataclasses import replace

import pytest

from ari_hpc.sandbox import sandbox as sandbox_module
from ari_hpc.sandbox.sandbox import Sandbox
from ari_hpc.sandbox.view import Mount, SandboxError
from tests.sandbox.support import runtime_and_view
from tests.support.lab import REPOSITORY, write_files

pytestmark = pytest.mark.anyio

KINDS = [
    "apptainer host",
    "apptainer folder",
    "apptainer sif",
    "bubblewrap host",
    "bubblewrap folder",
]


@pytest.fixture(scope="module", params=KINDS)
def kind(request, tmp_path_factory):
    return runtime_and_view(request.param, tmp_path_factory.mktemp("image"))


@pytest.fixture
def work(tmp_path):
    return write_files(tmp_path / 'odd, "path": 日本語 $HOME', {"given.txt": "given"})


@pytest.fixture
async def make(kind, work, tmp_path):
    made = []

    def make(**changes):
        made.append(Sandbox(kind[0], replace(kind[1], **changes), work, tmp_path))
        return made[-1]

    yield make
    for sandbox in made:
        await sandbox.stop()


async def said(sandbox, command):
    return (await sandbox.run(command, 60)).text.strip()


async def test_a_command_runs_in_work(make, work):
    done = await make().run("pwd; cat given.txt - >new; echo oops >&2; exit 3", 60, stdin=b"\0\xff")
    assert (done.exit_code, done.text) == (3, "/work\noops\n")
    assert (work / "new").read_bytes() == b"given\0\xff"


async def test_text_stays_text(make):
    value = "$(touch /work/ran) 'a' \"b\" `id`\n;"
    sandbox = make(variables={"TEXT": value})
    assert await said(sandbox, 'printf %s "$TEXT"; ls ran 2>/dev/null') == value
    assert (await sandbox.run("echo 'never closed", 60)).exit_code == 2
    assert await said(sandbox, "echo exit 7") == "exit 7"


async def test_nothing_of_the_users_is_seen(make, tmp_path, monkeypatch):
    write_files(tmp_path, {"checkpoint/journal.jsonl": ""})
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    monkeypatch.setenv("APPTAINERENV_LEAK", "sk-secret")
    for variable in ("APPTAINER_BIND", "APPTAINER_BINDPATH", "SINGULARITY_BIND"):
        monkeypatch.setenv(variable, str(tmp_path))
    sandbox = make()
    environment = await said(sandbox, "env; cat /proc/*/environ")
    assert "PATH=" in environment
    assert "sk-secret" not in environment
    places = [
        tmp_path / "checkpoint",
        "~/.local",
        REPOSITORY / "README.md",
        "/run/munge",
        "/etc/slurm",
        "/etc/shadow",
    ]
    assert await said(sandbox, f"ls -d {' '.join(map(str, places))} 2>/dev/null") == ""


async def test_only_work_and_tmp_can_be_written(make, tmp_path):
    data = write_files(tmp_path / "data", {"input": "1"})
    sandbox = make(mounts=[Mount(data, "/data")])
    attempts = "mount -o remount,rw,bind /data; touch /data/new /bin/ari-test /work/new /tmp/new"
    await sandbox.run(attempts, 60)
    written = await said(sandbox, "ls /data/new /bin/ari-test /work/new /tmp/new 2>/dev/null")
    assert written.split() == ["/tmp/new", "/work/new"]
    assert await said(sandbox, "cat /data/input") == "1"
    await sandbox.run("mount -o remount,rw /; touch /new /etc/new", 60)
    assert (
        await said(make(mounts=[Mount(data, "/data")]), "ls /new /etc/new 2>/dev/null; true") == ""
    )
    assert await said(sandbox, "stat -fc %T /tmp") == await said(sandbox, "stat -fc %T /work")


async def test_what_is_hidden_stays_so_inside_a_bind(make, tmp_path):
    scratch = write_files(tmp_path / "fs", {"runs/a/journal": "x", ".env": "KEY=1", "input": "1"})
    hidden = [scratch / "runs", scratch / "runs/a", scratch / ".env"]
    sandbox = make(mounts=[Mount(scratch, "/mnt/fs")], hidden=hidden)
    assert await said(sandbox, "cd /mnt/fs; ls runs; cat .env input") == "1"


@pytest.mark.parametrize("network", [False, True])
async def test_the_network_only_when_allowed(make, network):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = f":{listener.getsockname()[1]:04X} "
        assert (port in await said(make(network=network), "cat /proc/net/tcp")) == network


async def test_slurms_choice_of_gpu_is_passed_in_only_when_asked(make, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    assert await said(make(gpus=True), "echo $CUDA_VISIBLE_DEVICES") == "2"
    assert await said(make(), "echo $CUDA_VISIBLE_DEVICES") == ""


@pytest.mark.parametrize(
    ("command", "seconds", "stop"),
    [("sleep 300", 1, "time"), ("yes", 60, "output"), ("kill -9 $PPID; sleep 300", 60, "killed")],
)
async def test_a_runaway_is_stopped_and_work_goes_on(make, monkeypatch, command, seconds, stop):
    monkeypatch.setattr(sandbox_module, "MAX_OUTPUT_BYTES", 10**6)
    sandbox = make()
    done = await sandbox.run(f"echo kept >/tmp/note; echo begun; {command}", seconds)
    assert (done.stopped_by, done.exit_code, done.text[:5]) == (stop, None, "begun")
    assert await said(sandbox, "cat /tmp/note") == "kept"


async def test_a_link_made_inside_is_not_followed_outside(make, tmp_path):
    secret = write_files(tmp_path, {"secret": "hush"}) / "secret"
    sandbox = make()
    swap = f"for n in 1.out 2.sh 2.out; do ln -sf {secret} /run/ari/$n; done"
    assert await said(sandbox, swap) == ""
    assert await said(sandbox, "echo next") == "next"
    assert secret.read_text() == "hush"


async def test_a_failure_to_start_is_the_environments(make, tmp_path):
    gone = write_files(tmp_path / "gone", {"file": ""})
    sandbox = make(mounts=[Mount(gone, "/data")])
    gone.rename(tmp_path / "elsewhere")
    with pytest.raises(SandboxError, match="gone"):
        await sandbox.start()
