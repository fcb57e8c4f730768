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

from ari_hpc.sandbox.usage import ProcessTree, UsageMonitor, threads_on_machine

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
        _exec(command, max_threads)
    tree = ProcessTree()
    try:
        return _wait(child, UsageMonitor(tree, max_bytes, max_threads) if max_bytes else None)
    finally:
        _kill_all(child, tree)


def _exec(command: list[str], max_threads: int) -> None:
    try:
        os.setsid()
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        if max_threads:
            _set_kernel_limits(max_threads)
        kept = {name: value for name, value in os.environ.items() if name not in OWN_VARIABLES}
        os.execvpe(command[0], command, kept)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
    finally:
        os._exit(127)


def _set_kernel_limits(max_threads: int) -> None:
    """Sets kernel limits as a backstop, for use that grows faster than it can be polled."""
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # the first to go, should the machine run out of memory
    # This limit also counts the user's threads outside the sandbox.
    wanted = threads_on_machine() + max_threads * 3 // 2
    soft, hard = resource.getrlimit(resource.RLIMIT_NPROC)
    if soft == resource.RLIM_INFINITY or wanted < soft:
        resource.setrlimit(resource.RLIMIT_NPROC, (wanted, hard))


def _wait(child: int, watch: UsageMonitor | None) -> int:
    """Returns an exit code once the child ends, a limit is exceeded or a signal says to stop."""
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
    """Kills the child's group, and searches /proc only if some process is left after that."""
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
    """Returns False if the process now belongs to another user, and so cannot be killed."""
    try:
        os.kill(pid, signal.SIGKILL)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


def _reap() -> dict[int, int]:
    """Returns the wait status of each child that has ended."""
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
