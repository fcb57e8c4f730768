"""One long-lived container, with a POSIX shell in it that takes our commands from a pipe."""

import asyncio
import os
import re
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import BinaryIO, Literal, Self

from ari_hpc.checkpoint import folders
from ari_hpc.sandbox import supervisor
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.view import Mount, SandboxError, View, all_mounts, root_folder_for
from ari_hpc.text import log_tail

START_SECONDS = 300
MAX_OUTPUT_BYTES = 256 * 1024**2
KEPT_OUTPUT_BYTES = 4 * 1024**2

EXCHANGE = "/run/ari"
# `cat` sees the pipe close even while a command runs. So a container ends, and its runtime
# unmounts the image, even if the supervisor is killed along with the worker.
_SHELL = "{{ cat; kill -9 {0}; }} | {{ /bin/sh; kill -9 {0}; }}"
_PASSED_ON = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
_PROXIES = re.compile(r"(https?|no)_proxy", re.IGNORECASE)
_NO_NETWORK_NAMESPACES = (
    "Cutting nodes off from the network takes a network namespace. Ask an admin to allow those, or "
    "set `sandbox.network: true`, which lets the model's commands reach what this machine can."
)

Stop = Literal["time", "output", "killed"]


@dataclass(frozen=True)
class Completed:
    exit_code: int | None  # None if it was stopped
    stopped_by: Stop | None
    stdout: bytes  # the middle is left out beyond KEPT_OUTPUT_BYTES
    stderr: bytes
    seconds: float
    output_file: str  # all of stdout, as the sandbox names it
    over_limit: str = ""  # if it was killed for its memory or processes, sentences that say so

    @property
    def is_whole(self) -> bool:
        return len(self.stdout) <= KEPT_OUTPUT_BYTES

    @property
    def text(self) -> str:
        return (self.stdout + self.stderr).decode(errors="replace")


class Sandbox:
    """Starts on demand, and again after `stop`. /work and /tmp stay; processes do not."""

    def __init__(
        self, runtime: Runtime, view: View, work: Path, scratch: Path, extra: Sequence[Mount] = ()
    ) -> None:
        self.runtime, self.view = runtime, view
        self._folder = Path(tempfile.mkdtemp(dir=scratch, prefix="sandbox-"))
        self._exchange, temporary = self._folder / "exchange", self._folder / "tmp"
        self._exchange.mkdir()
        temporary.mkdir()
        writable = {"/work": work, "/tmp": temporary, "/var/tmp": temporary}
        writable[EXCHANGE] = self._exchange
        own = [*(Mount(source, at, writable=True) for at, source in writable.items()), *extra]
        self._mounts = all_mounts(view, own, scratch)
        for mount, place in product(self._mounts, ("/tmp/", "/var/tmp/")):
            if mount.target.startswith(place):
                mount.make_point(temporary / mount.target.removeprefix(place))
        # Mounts of a node's own, such as its ancestors, make a tree that no other could use.
        is_usual = all(mount.target == "/evaluator" for mount in extra)
        keeper = scratch if is_usual else self._folder
        self._image = view.image or root_folder_for(self._mounts, keeper)
        self._process: asyncio.subprocess.Process | None = None
        self._count = 0
        self._over_limit = ""  # kept until a command's result has told of it

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()
        await asyncio.to_thread(folders.remove, self._folder)

    def with_host_paths(self, text: str) -> str:
        """Rewrites /work and the like to host paths if there is no runtime to mount them."""
        if self.runtime.name != "none":
            return text
        sources = {mount.target: str(mount.source) for mount in self._mounts}
        places = r"(?<![\w./-])(/work|/data|/evaluator|/ancestors/\w+|/jobs|/run/ari)(?![\w.-])"
        return re.sub(places, lambda match: sources.get(match[1], match[1]), text)

    async def start(self) -> None:
        if self._process:
            return
        log = self._folder / "runtime.log"
        command, environment = self._supervised(self._mounts)
        shell = _SHELL.format("0" if self.runtime.name == "none" else "$$")
        with log.open("wb") as errors:
            self._process = await asyncio.create_subprocess_exec(
                *command,
                *("/bin/sh", "-c", shell),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=errors,
                env=environment,
                cwd=self._folder,
                start_new_session=True,
            )
        if await self._watch(self._setup_line(), START_SECONDS, ()) == 0:
            return
        said = self._take_over_limit() or log_tail(log) or "It gave no reason."
        if not self.view.network and re.search(r"max_(net|\*)_namespaces", said):
            said += f"\n{_NO_NETWORK_NAMESPACES}"
        host = os.uname().nodename
        raise SandboxError(f"{self.runtime.name} could not start the sandbox on {host}:", said)

    async def stop(self) -> None:
        """Returns when every process in the sandbox is gone."""
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                # Not `terminate`, which may reap it before asyncio has read its exit code.
                if process.returncode is None:
                    os.kill(process.pid, signal.SIGTERM)
            await process.communicate(b"")
            if self.view.limits:
                self._over_limit = self.view.limits.explain(process.returncode)

    async def run(
        self,
        command: str,
        seconds: float,
        *,
        stdin: bytes = b"",
        merge_output: bool = True,
    ) -> Completed:
        if self._process and self._process.returncode is not None:
            await self.stop()
        if over_limit := self._take_over_limit():
            late = "Processes in the background did that, and this command was not run."
            return Completed(None, "killed", b"", b"", 0, "", f"{over_limit} {late}")
        await self.start()
        self._count += 1
        stem = f"{self.with_host_paths(EXCHANGE)}/{self._count}"
        script, given, out, err = (
            shlex.quote(f"{stem}.{end}") for end in ("sh", "in", "out", "err")
        )
        with ExitStack() as files:
            self._create(f"{self._count}.sh", files).write(
                self.with_host_paths(command).encode(errors="replace")
            )
            self._create(f"{self._count}.in", files).write(stdin)
            stdout, stderr = (
                self._create(f"{self._count}.out", files),
                self._create(f"{self._count}.err", files),
            )
            line = f'"$interpreter" {script} <{given} >{out} 2>{"&1" if merge_output else err}'
            began = time.perf_counter()
            ending = await self._watch(line, seconds, (stdout, stderr))
            took = time.perf_counter() - began
            exit_code, stop = (ending, None) if isinstance(ending, int) else (None, ending)
            over_limit = self._take_over_limit()
            return Completed(
                exit_code, stop, _read(stdout), _read(stderr), took, f"{stem}.out", over_limit
            )

    def _supervised(self, mounts: Sequence[Mount]) -> tuple[list[str], dict[str, str]]:
        """Returns the command line, less the program that runs inside, and its environment."""
        limits = self.view.limits
        numbers = (limits.memory, limits.threads) if limits else (0, 0)
        # -S: with no site-packages to look through, Python starts in a few milliseconds.
        command = [sys.executable, "-S", "-P", "-m", supervisor.__name__, *map(str, numbers)]
        own = {name: os.environ[name] for name in supervisor.OWN_VARIABLES if name in os.environ}
        own["PYTHONPATH"] = str(Path(__file__).parents[2])
        return (
            [*command, *self.runtime.command(self.view, self._image, mounts)],
            {**self.runtime.environment(self._folder), **own},
        )

    def _take_over_limit(self) -> str:
        over_limit, self._over_limit = self._over_limit, ""
        return over_limit

    def _create(self, name: str, files: ExitStack) -> BinaryIO:
        """Creates a file. Read it by this handle: the sandbox may swap its name for a link."""
        file = self._exchange / name
        self._exchange.chmod(0o700)
        if os.path.lexists(file):
            file.rename(tempfile.mkdtemp(dir=self._folder) + "/in-the-way")
        return files.enter_context(file.open("x+b", buffering=0))

    async def _watch(self, line: str, seconds: float, outputs: Sequence[BinaryIO]) -> int | Stop:
        """Runs a shell line. If it does not finish, or is cancelled, the sandbox is stopped."""
        deadline, exit_code = time.monotonic() + seconds, None
        answer = asyncio.ensure_future(self._send(line))
        try:
            while (left := deadline - time.monotonic()) > 0:
                await asyncio.wait([answer], timeout=min(left, 0.2))
                if answer.done():
                    exit_code = answer.result()
                    return "killed" if exit_code is None else exit_code
                if sum(os.fstat(file.fileno()).st_size for file in outputs) > MAX_OUTPUT_BYTES:
                    return "output"
            return "time"
        finally:
            answer.cancel()
            try:
                await asyncio.wait([answer])
            finally:  # a tool call that is cancelled is cancelled again at every `await`
                if exit_code is None:
                    await self.stop()

    async def _send(self, line: str) -> int | None:
        """Returns the line's exit code, or None if the shell is gone."""
        assert self._process
        assert self._process.stdin
        assert self._process.stdout
        with suppress(ConnectionError, ValueError):
            self._process.stdin.write(os.fsencode(f'{line}; echo "\nexit $?"\n'))
            await self._process.stdin.drain()
            # An image's own start-up scripts may print something first.
            while answer := await self._process.stdout.readline():
                if answer.startswith(b"exit "):
                    return int(answer[5:])
        return None

    def _setup_line(self) -> str:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if (self.view.gpus and name in _PASSED_ON)
            or (self.view.network and _PROXIES.fullmatch(name))
        }
        temporary = str(self._folder / "tmp") if self.runtime.name == "none" else "/tmp"
        fixed = {"HOME": temporary, "TMPDIR": temporary, "LANG": "C.UTF-8", "PYTHONNOUSERSITE": "1"}
        path = "".join(shlex.quote(f"{folder}:") for folder in self.view.path)
        return (
            f"export {_assignments({**fixed, **inherited, **self.view.variables})} "
            f'PATH={path}"$PATH"; interpreter=$(command -v bash || echo /bin/sh); '
            f"cd {shlex.quote(self.with_host_paths('/work'))}"
        )


def _assignments(variables: Mapping[str, str]) -> str:
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())


def _read(file: BinaryIO) -> bytes:
    size, half = os.fstat(file.fileno()).st_size, KEPT_OUTPUT_BYTES // 2
    if size <= KEPT_OUTPUT_BYTES:
        return os.pread(file.fileno(), size, 0)
    ends = os.pread(file.fileno(), half, 0), os.pread(file.fileno(), half, size - half)
    return "\n[…]\n".encode().join(ends)
