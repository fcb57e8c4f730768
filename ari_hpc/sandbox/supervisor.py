"""Runs a container, keeps it within its limits, and ends every process that it leaves.

Started as `python -m ari_hpc.sandbox.supervisor MAX_BYTES MAX_THREADS COMMAND...`; 0 is no limit.
It adopts the orphans below it, so neither a daemon nor Apptainer's FUSE helper gets away. It is a
process of its own, so that it can still do so when the worker has been killed.
"""
# ruff: noqa: PTH123

import ctypes
import os
import resource
import signal
import sys
import time
from contextlib import suppress

from ari_hpc.sandbox.process_tree import ProcessTree
from ari_hpc.sandbox.usage import Watch, threads_on_machine

POLL_SECONDS = 0.1
# The interpreter needs or sets these, and the container must not get them.
OWN_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "LC_CTYPE")

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_ENDING = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1}
_SIGNALS = {signal.SIGCHLD, signal.SIGALRM, *_ENDING}


def supervise(max_bytes: int, max_threads: int, command: list[str]) -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
    with suppress(PermissionError):  # it may lead a session already
        os.setpgid(0, 0)  # a signal that kills its parent's group must leave it to clean up
    if (child := os.fork()) == 0:
        _become(command, max_threads)
    tree = ProcessTree()
    try:
        return _wait(child, Watch(tree, max_bytes, max_threads) if max_bytes else None)
    finally:
        _kill_all(child, tree)


def _become(command: list[str], max_threads: int) -> None:
    try:
        os.setsid()
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        if max_threads:
            _have_the_kernel_help(max_threads)
        kept = {name: value for name, value in os.environ.items() if name not in OWN_VARIABLES}
        os.execvpe(command[0], command, kept)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
    finally:
        os._exit(127)


def _have_the_kernel_help(max_threads: int) -> None:
    """For what grows faster than it can be watched."""
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # the first to go, should the machine run out of memory
    # This limit also counts the user's threads outside the sandbox.
    wanted = threads_on_machine() + max_threads * 3 // 2
    soft, hard = resource.getrlimit(resource.RLIMIT_NPROC)
    if soft == resource.RLIM_INFINITY or wanted < soft:
        resource.setrlimit(resource.RLIMIT_NPROC, (wanted, hard))


def _wait(child: int, watch: Watch | None) -> int:
    """Until the child ends, a limit is exceeded or a signal asks for the end."""
    if watch:
        signal.setitimer(signal.ITIMER_REAL, POLL_SECONDS)
    while (number := signal.sigwait(_SIGNALS)) not in _ENDING:
        if number == signal.SIGCHLD:
            if (status := _reap().get(child)) is not None:
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else 128 - code
        elif watch:
            if excess := watch.excess():
                return excess
            signal.setitimer(signal.ITIMER_REAL, POLL_SECONDS)
    return 128 + signal.SIGTERM


def _kill_all(child: int, tree: ProcessTree) -> None:
    """The child's group is usually all there is, and then /proc need not be searched."""
    signal.setitimer(signal.ITIMER_REAL, 0)
    with suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    search_at = time.monotonic() + 0.01
    while _has_children():
        signal.sigtimedwait([signal.SIGCHLD], 0.01)
        _reap()
        if time.monotonic() > search_at:
            pids = tree.pids()
            if pids and not sum(map(_kill, pids)):
                return


def _kill(pid: int) -> bool:
    """False if it has become another user's, and so cannot be ended."""
    try:
        os.kill(pid, signal.SIGKILL)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


def _reap() -> dict[int, int]:
    """The wait status of each child that has ended."""
    statuses = {}
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = ended[1]
    return statuses


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


if __name__ == "__main__":
    # Unloading the interpreter would only delay the stop.
    os._exit(supervise(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))
