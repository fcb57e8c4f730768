"""Memory and processes, where no Slurm bounds them. Every program here is small and ends."""

import asyncio
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from ari_hpc.harness.allocation import with_limits
from ari_hpc.sandbox.limits import Limits, local_limits
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.sandbox import Sandbox
from ari_hpc.sandbox.view import View
from ari_hpc.settings.schema import SlurmSettings
from ari_scheduler.processes import Identity
from tests.conftest import need
from tests.sandbox.support import long_sleep, running, runtime_and_view
from tests.support.lab import write_files

pytestmark = pytest.mark.anyio

M = 1024**2
LIMITS = Limits(200 * M, 150)
OVER_MEMORY = "more than 200M of memory. That is the limit in `slurm.mem`."


def python(*lines):
    program = "\n".join(["import ctypes, mmap, os, threading, time", "M = 2**20", *lines])
    return f"/usr/bin/python3 -c {shlex.quote(program)}"


def holding(megabytes):
    return python(f"held = b'x' * {megabytes} * M", "time.sleep(60)")


def fill(megabytes):
    return f"for _ in range({megabytes}): held.write(b'x' * M)"


FORK_8 = "for _ in range(3): os.fork()"
GREEDY = {
    "one process": holding(300),
    "many small ones": f"for n in $(seq 20); do {holding(15)} & done; wait",
    "a daemon": f"(setsid env -i {holding(300)} &); sleep 60",
    "shared memory": python("held = mmap.mmap(-1, 300 * M)", fill(300), "time.sleep(60)"),
    "workers that write to what they shared": python(
        "held = bytearray(b'x') * 60 * M",
        FORK_8,
        "time.sleep(0.5)",
        "held[::4096] = bytes(len(held) // 4096)",
        "time.sleep(60)",
    ),
    "a thread that outlives the first": python(
        "work = lambda: (time.sleep(0.3), b'x' * 300 * M, time.sleep(60))",
        "threading.Thread(target=work).start()",
        "ctypes.CDLL(None).pthread_exit(0)",
    ),
}
HONEST = {
    "address space": python(
        "held = mmap.mmap(-1, 2**40, mmap.MAP_PRIVATE, prot=0)", "time.sleep(0.5)"
    ),
    "forked workers": python("held = b'x' * 100 * M", FORK_8, "time.sleep(2)"),
    "a mapped file": python(
        "file = open('big', 'w+b'); file.truncate(400 * M)",
        "held = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)",
        "held[::4096]; time.sleep(0.5)",
    ),
}


@pytest.fixture(params=["apptainer", "bubblewrap", "none"])
async def sandbox(request, tmp_path):
    runtime, view = runtime_and_view(f"{request.param} host", tmp_path)
    async with Sandbox(runtime, replace(view, limits=LIMITS), tmp_path, tmp_path) as sandbox:
        yield sandbox


@pytest.mark.parametrize("name", GREEDY)
async def test_too_much_memory_is_stopped_and_work_goes_on(sandbox, name):
    done = await sandbox.run(f"echo begun; {GREEDY[name]}", 50)
    assert (done.stopped_by, done.text) == ("killed", "begun\n")
    assert done.over_limit.endswith(OVER_MEMORY)
    done = await sandbox.run("echo next", 50)
    assert (done.text, done.over_limit) == ("next\n", "")


@pytest.mark.parametrize("name", HONEST)
async def test_what_only_looks_large_is_left_alone(sandbox, name):
    done = await sandbox.run(HONEST[name], 120)
    assert (done.exit_code, done.over_limit, done.text) == (0, "", "")


async def test_a_sanitizer_and_openmp_run(sandbox, tmp_path):
    need(shutil.which("gcc"), "a C compiler")
    source = "#include <unistd.h>\nint main() {\n#pragma omp parallel num_threads(64)\nsleep(1);\n}"
    write_files(tmp_path, {"a.c": source})
    done = await sandbox.run("gcc -fopenmp -fsanitize=address a.c && ./a.out", 120)
    assert (done.exit_code, done.text) == (0, "")


@pytest.mark.parametrize("sandbox", ["apptainer", "bubblewrap"], indirect=True)
async def test_files_in_a_tmpfs_count_once(sandbox):
    mapped = python(
        "file = open('/dev/shm/a', 'w+b'); file.truncate(130 * M)",
        "held = mmap.mmap(file.fileno(), 0)",
        fill(130),
        "time.sleep(0.5)",
    )
    assert (await sandbox.run(mapped, 50)).exit_code == 0
    done = await sandbox.run("head -c 130M /dev/zero >/dev/b; sleep 60", 50)
    assert done.over_limit.endswith(OVER_MEMORY)
    assert (await sandbox.run("ls /dev/shm; sleep 0.3", 50)).text == ""


@pytest.mark.parametrize("is_stopped_first", [False, True])
async def test_the_background_is_watched_between_commands(sandbox, tmp_path, is_stopped_first):
    sleep = long_sleep()
    await sandbox.run(f"{sleep} & until [ -e go ]; do sleep 0.05; done && {holding(300)} &", 50)
    async with asyncio.timeout(50):
        while not running(sleep):
            await asyncio.sleep(0.05)
        (tmp_path / "go").touch()
        await sandbox._process.wait()
    assert not running(sleep)
    if is_stopped_first:  # as for a measurement
        await sandbox.stop()
    done = await sandbox.run("touch ran", 50)
    assert OVER_MEMORY in done.over_limit
    assert "this command was not run" in done.over_limit
    assert (await sandbox.run("test ! -e ran", 50)).exit_code == 0


@pytest.mark.parametrize("many", ["processes", "threads"])
async def test_too_many_are_stopped(sandbox, many):
    sleep = long_sleep()
    thread = "threading.Thread(target=time.sleep, args=[60]).start()"
    command = {
        "processes": f"for n in $(seq 200); do setsid {sleep} & done; sleep 60",
        "threads": python(f"for _ in range(200): {thread}"),
    }[many]
    done = await sandbox.run(command, 50)
    assert "more than 150 processes and threads" in done.over_limit
    assert not running(sleep)


async def test_the_kernel_is_set_to_help(sandbox):
    done = await sandbox.run("cat /proc/self/oom_score_adj; ulimit -u", 50)
    score, processes = map(int, done.text.split())
    assert score == 1000
    assert LIMITS.threads < processes < psutil.Process().rlimit(psutil.RLIMIT_NPROC)[0] % 2**64


def test_only_local_tasks_get_limits():
    shape = SlurmSettings(mem="1G")
    assert with_limits(View(None), shape, Identity(0)).limits.memory == 1024 * M
    assert with_limits(View(None), shape, Identity(0, "slurm")).limits is None
    default = with_limits(View(None), SlurmSettings(), Identity(0)).limits
    assert 0 < default.memory <= psutil.virtual_memory().total / 2


def test_docker_is_given_the_limits():
    words = Runtime("docker", Path("docker")).command(View(None, limits=LIMITS), Path("image"), [])
    assert {f"--memory={200 * M}", "--pids-limit=150"} <= set(words)


@pytest.mark.parametrize(
    ("groups", "kind", "root", "file"),
    [
        ("0::/user/job", "cgroup2", "/", "user/memory.max"),
        ("4:memory:/user/job\n3:pids:/user/job\n0::/", "cgroup", "/", "user/memory.limit_in_bytes"),
        ("4:memory,pids:/docker/abc", "cgroup", "/docker/abc", "memory.limit_in_bytes"),
    ],
)
def test_the_defaults_are_half_of_a_cgroups_limits(tmp_path, groups, kind, root, file):
    files = {
        "proc/self/cgroup": groups,
        "proc/self/mountinfo": f"30 20 0:26 {root} {tmp_path}/groups rw shared:4 - {kind} none rw",
        "proc/sys/kernel/pid_max": "32768",
        "groups/user/job/memory.max": "max",
        "groups/other/memory.max": str(M),
        "groups/pids.max": "500",
        f"groups/{file}": str(600 * M),
    }
    limits = local_limits(None, write_files(tmp_path, files) / "proc")
    assert limits == Limits(300 * M, 250, is_default_memory=True)
