"""Runs a submission's reproduce.sh on a clean copy: `python -m ari_hpc.worker.reproduce FOLDER`."""

import asyncio
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.paths import OrsFolder, PathManager
from ari_hpc.checkpoint.reproduction import Order, Reproduction
from ari_hpc.errors import AriError
from ari_hpc.harness.allocation import Allocation
from ari_hpc.ors.exhibits import LOG, SCRIPT
from ari_hpc.ors.reproduction import submitted_files
from ari_hpc.sandbox.sandbox import Completed
from ari_hpc.settings.units import format_duration
from ari_hpc.text import last_lines, one_line
from ari_hpc.worker import hardware
from ari_scheduler.identity import this_task


async def reproduce(folder: OrsFolder) -> None:
    order, identity = Order.model_validate_json(folder.order.read_bytes()), this_task()
    running = asyncio.current_task()
    assert running
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
    with hardware.open_allocation(order, [folder.path], folder.scratch, identity) as allocation:
        done, outputs, problem = await _run(allocation, order, folder)
    found = Reproduction(
        inputs=order.inputs,
        place=order.place,
        runtime=order.provision.runtime,
        exit_code=done.exit_code,
        problem=problem,
        seconds=done.seconds,
        outputs=outputs,
        hostname=socket.gethostname(),
        slurm_job_id=identity.job_id,
        cpu_info=hardware.cpu_info(),
    )
    atomic.write_model(folder.reproduction, found)


async def _run(
    allocation: Allocation, order: Order, folder: OrsFolder
) -> tuple[Completed, list[str], str]:
    entries = submitted_files(order.source, order.settings)
    async with allocation.folder() as work:
        folders.copy(entries, order.source, work)
        before = {each.path: _version(work / each.path) for each in entries}
        async with allocation.sandbox(work, [], {}) as sandbox:
            done = await sandbox.run(f'"${{BASH:-sh}}" {SCRIPT}', order.seconds)
        problem = _problem(done, order.seconds)
        folders.reclaim(work)
        folders.remove(folder.files)
        try:
            left = [
                e
                for e in folders.walk(work, order.settings.files.max_size)
                if e.path.partition("/")[0] != LOG
            ]
        except folders.TooLarge as excess:
            left, problem = [], f"{SCRIPT} left {excess}, so its files were not kept."
        same = {each for each in left if before.get(each.path) == _version(work / each.path)}
        outputs = [each.path for each in left if each.kind == "file" and each not in same]
        # A run's own bundle can hold gigabytes of data. Anybody else's files may yet be edited.
        shared = same if order.source == PathManager(folder.path.parent).ear else set()
        folders.share(shared, order.source, folder.files)
        folders.store([each for each in left if each not in shared], work, folder.files)
    atomic.write_text(folder.files / LOG, f"{done.text}\n[{problem or 'exit code 0'}]\n".lstrip())
    return done, [*outputs, LOG], problem


def _version(file: Path) -> tuple[int, int]:
    status = file.lstat()
    return status.st_ino, status.st_mtime_ns


def _problem(done: Completed, seconds: float) -> str:
    last_words = f" It last said: {one_line(last_lines(done.text, 2), 200)}" * bool(
        done.text.strip()
    )
    if done.over_limit:
        return f"{SCRIPT} was killed. {done.over_limit}"
    match done.stopped_by:
        case "time":
            limit = format_duration(seconds)
            return f"{SCRIPT} did not end within {limit} (`ors.timeout`).{last_words}"
        case "output":
            return f"{SCRIPT} was stopped for printing without end."
        case "killed":
            return f"{SCRIPT} was killed, most likely for running out of memory."
    return f"{SCRIPT} exited with code {done.exit_code}.{last_words}" if done.exit_code else ""


if __name__ == "__main__":
    try:
        with suppress(asyncio.CancelledError):
            asyncio.run(reproduce(OrsFolder(Path(sys.argv[1]))))
    except AriError as error:
        sys.exit(str(error))
