"""The job that runs a submission's reproduce.sh on a clean copy.

Started as `python -m ari_hpc.ors.reproduce_job FOLDER`.
"""

import asyncio
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.paths import OrsFolder, PathManager
from ari_hpc.errors import AriError
from ari_hpc.harness.allocation import Allocation, cpu_info, open_allocation
from ari_hpc.ors.exhibits import LOG, SCRIPT
from ari_hpc.ors.reproduction import Reproduction, ReproductionRequest, submitted_files
from ari_hpc.sandbox.sandbox import Completed
from ari_hpc.settings.fields import format_duration
from ari_hpc.text import last_lines, one_line
from ari_scheduler.processes import this_task


async def reproduce(folder: OrsFolder) -> None:
    request, identity = (
        ReproductionRequest.model_validate_json(folder.request.read_bytes()),
        this_task(),
    )
    running = asyncio.current_task()
    assert running
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
    with open_allocation(request, [folder.path], folder.scratch, identity) as allocation:
        done, outputs, problem = await _run(allocation, request, folder)
    found = Reproduction(
        inputs=request.inputs,
        place=request.place,
        runtime=request.provision.runtime,
        exit_code=done.exit_code,
        problem=problem,
        seconds=done.seconds,
        outputs=outputs,
        hostname=socket.gethostname(),
        slurm_job_id=identity.job_id,
        cpu_info=cpu_info(),
    )
    atomic.write_model(folder.reproduction, found)


async def _run(
    allocation: Allocation, request: ReproductionRequest, folder: OrsFolder
) -> tuple[Completed, list[str], str]:
    entries = submitted_files(request.source, request.settings)
    async with allocation.folder() as work:
        folders.copy(entries, request.source, work)
        before = {each.path: _version(work / each.path) for each in entries}
        async with allocation.sandbox(work, [], {}) as sandbox:
            done = await sandbox.run(f'"${{BASH:-sh}}" {SCRIPT}', request.seconds)
        problem = _problem(done, request.seconds)
        folders.restore_permissions(work)
        folders.remove(folder.files)
        try:
            left = [
                e
                for e in folders.walk(work, request.settings.files.max_size)
                if e.path.partition("/")[0] != LOG
            ]
        except folders.TooLarge as excess:
            left, problem = [], f"{SCRIPT} left {excess}, so its files were not kept."
        same = {each for each in left if before.get(each.path) == _version(work / each.path)}
        outputs = [each.path for each in left if each.kind == "file" and each not in same]
        # A run's own bundle can hold gigabytes of data. Anybody else's files may yet be edited.
        shared = same if request.source == PathManager(folder.path.parent).ear else set()
        folders.share(shared, request.source, folder.files)
        folders.store([each for each in left if each not in shared], work, folder.files)
    atomic.write_text(folder.files / LOG, f"{done.text}\n[{problem or 'exit code 0'}]\n".lstrip())
    return done, [*outputs, LOG], problem


def _version(file: Path) -> tuple[int, int]:
    status = file.lstat()
    return status.st_ino, status.st_mtime_ns


def _problem(done: Completed, seconds: float) -> str:
    said = one_line(last_lines(done.text, 2), 200)
    last_words = f" It last said: {said}" if said else ""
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
