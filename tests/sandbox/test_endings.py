"""No process outlives its sandbox, however that ends."""

import asyncio
import pickle
import subprocess
import sys

import anyio
import psutil
import pytest

from ari_hpc.sandbox.sandbox import Sandbox
from tests.sandbox.support import alive, long_sleep, running, runtime_and_view
from tests.support.lab import eventually

pytestmark = pytest.mark.anyio

KINDS = ["apptainer host", "apptainer sif", "bubblewrap host", "none host"]
WORKER = (
    "import asyncio, pickle, sys; from ari_hpc.sandbox.sandbox import Sandbox;"
    "asyncio.run(Sandbox(*pickle.load(sys.stdin.buffer)).run(sys.argv[1], 300))"
)


@pytest.fixture(scope="module", params=KINDS)
def kind(request, tmp_path_factory):
    return runtime_and_view(request.param, tmp_path_factory.mktemp("image"))


def daemon(command):
    """With no parent, session, environment or open file that would tell whose it is."""
    return f"(setsid env -i {command} <&- >&- 2>&- &)"


def processes_below(pid, sleep, kind):
    eventually(lambda: running(sleep), 60)
    processes = [*psutil.Process(pid).children(recursive=True), *running(sleep)]
    if kind[1].image:
        assert any("squashfuse" in process.name() for process in alive(processes))
    return processes


@pytest.mark.parametrize("ending", ["stop", "time-out", "shell killed", "cancelled", "tool call"])
async def test_nothing_outlives_the_sandbox(kind, tmp_path, ending):
    sleep, others = long_sleep(), set(psutil.Process().children(recursive=True))
    async with Sandbox(*kind, tmp_path, tmp_path) as sandbox:
        await sandbox.run(daemon(sleep), 60)
        processes = set(processes_below(None, sleep, kind)) - others
        if ending == "stop":
            await sandbox.stop()
        elif ending == "time-out":
            await sandbox.run(sleep, 0.1)
        elif ending == "shell killed":
            await sandbox.run(f"kill -9 $PPID; {sleep}", 60)
        elif ending == "cancelled":
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(sandbox.run(sleep, 60), 0.1)
        else:
            with anyio.move_on_after(0.1):  # as MCP cancels
                await sandbox.run(sleep, 60)
            eventually(lambda: not alive(processes), 20)
        assert not alive([*processes, *running(sleep)])
        assert (await sandbox.run("echo again", 60)).text == "again\n"


@pytest.mark.parametrize("with_supervisor", [False, True])
def test_nor_a_worker_that_is_killed(kind, tmp_path, with_supervisor):
    sleep = long_sleep()
    # With no container and no supervisor, nothing is left that could find a daemon.
    is_findable = not with_supervisor or kind[0].name != "none"
    command = f"{daemon(sleep)}; {sleep}" if is_findable else sleep
    with subprocess.Popen([sys.executable, "-c", WORKER, command], stdin=subprocess.PIPE) as worker:
        pickle.dump((*kind, tmp_path, tmp_path), worker.stdin)
        worker.stdin.close()
        processes = processes_below(worker.pid, sleep, kind)
        if with_supervisor:
            (supervisor,) = psutil.Process(worker.pid).children()
            supervisor.suspend()
            worker.kill()
            supervisor.kill()
        worker.kill()
    eventually(lambda: not alive([*processes, *running(sleep)]), 20)
