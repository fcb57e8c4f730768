"""Finds a sandbox's processes in /proc, and counts their memory and threads with no cgroup.

Memory is what the kernel could not drop: anonymous and shared pages, swap, page tables and files
in the sandbox's own tmpfs. Address space and mapped files on disk do not count.
The supervisor must start quickly, so this imports neither psutil nor pathlib.
"""
# ruff: noqa: PTH116, PTH123

import os
import time
from contextlib import suppress

OVER_MEMORY, OVER_THREADS = 201, 202  # the supervisor's exit codes

_TMPFS_PLACES = ("/dev", "/dev/shm")
# While the machine's use does not grow, counting takes at most this share of one core.
_COUNTING_SHARE = 0.002


class ProcessTree:
    """The caller's descendants. It must adopt orphans, so that none enters or leaves the tree."""

    def __init__(self) -> None:
        # The key is the pid and its inode, since a pid may be given to another process.
        self._is_below: dict[tuple[int, int], bool] = {}

    def pids(self) -> list[int]:
        """Lists the descendants. It reads only new processes, so a busy machine costs little."""
        with os.scandir("/proc") as entries:
            present = {int(each.name): each.inode() for each in entries if each.name.isdigit()}
        known = {key[0]: self._is_below[key] for key in present.items() if key in self._is_below}
        known[os.getpid()] = True
        for pid in present:
            _classify(pid, known)
        self._is_below = {key: known[key[0]] for key in present.items() if key[0] in known}
        return [pid for pid in present if known.get(pid) and pid != os.getpid()]


def _classify(pid: int, known: dict[int, bool]) -> None:
    line = []
    while pid and pid not in known:
        fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        if not fields:
            return  # it has just ended, and the next look finds its children's new parent
        line.append(pid)
        pid = int(fields[1])
    known.update(dict.fromkeys(line, known.get(pid, False)))


def read(path: str) -> bytes:
    """Returns no bytes if the process has ended, or may not be looked at."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


class Usage:
    def __init__(self, pids: list[int]) -> None:
        self._statuses = dict(map(_status, pids))

    @property
    def threads(self) -> int:
        return sum(status.get(b"Threads", 0) for status in self._statuses.values())

    def most_bytes(self) -> int:
        """Returns a cheap upper bound, which counts a shared page once for each process."""
        return sum(map(_resident, self._statuses.values())) + sum(self._tmpfs().values())

    def exact_bytes(self) -> int:
        """Counts shared pages once. It is slow: the kernel walks every process's page tables."""
        tmpfs = self._tmpfs()
        total = sum(tmpfs.values())
        for folder in self._statuses:
            shares, status = _numbers(f"{folder}/smaps_rollup"), _numbers(f"{folder}/status")
            if not shares:
                total += _resident(status)
                continue
            anonymous = shares.get(b"Pss_Anon", shares[b"Pss"])  # old kernels give only the sum
            total += anonymous + shares.get(b"SwapPss", 0) + status.get(b"VmPTE", 0)
            total += shares.get(b"Pss_Shmem", 0)
            if status.get(b"RssShmem") and any(tmpfs.values()):
                total -= _mapped_from(set(tmpfs), folder)
        return total

    def _tmpfs(self) -> dict[int, int]:
        """Returns the bytes in use on each tmpfs that is the sandbox's own."""
        machines = _file_systems("")
        for folder in self._statuses:
            found = _file_systems(f"{folder}/root")
            if found and found.keys().isdisjoint(machines):
                return found
        return {}


class UsageMonitor:
    """A count takes time from what is being measured, so it is made only when it may matter.

    The sandbox cannot have used up its headroom before the whole machine has grown by as much,
    unless others shrank at the same moment. For that case it is also counted now and then.
    """

    def __init__(self, tree: ProcessTree, max_bytes: int, max_threads: int) -> None:
        self._tree, self._max_bytes, self._max_threads = tree, max_bytes, max_threads
        self._count_at = 0.0
        self._spare_bytes = self._spare_threads = 0
        self._least_bytes = self._least_threads = 0  # on the machine, since the last count

    def excess(self) -> int:
        """Returns OVER_MEMORY or OVER_THREADS if a limit is exceeded, and otherwise 0."""
        used, threads = _bytes_on_machine(), threads_on_machine()
        self._least_bytes = min(self._least_bytes, used)
        self._least_threads = min(self._least_threads, threads)
        if (
            used - self._least_bytes < self._spare_bytes
            and threads - self._least_threads < self._spare_threads
            and time.monotonic() < self._count_at
        ):
            return 0
        self._least_bytes, self._least_threads = used, threads
        began = time.process_time()
        excess = self._count()
        self._count_at = time.monotonic() + (time.process_time() - began) / _COUNTING_SHARE
        return excess

    def _count(self) -> int:
        pids = self._tree.pids()
        if len(pids) > self._max_threads or (usage := Usage(pids)).threads > self._max_threads:
            return OVER_THREADS
        self._spare_threads = self._max_threads - usage.threads
        self._spare_bytes = self._max_bytes - usage.most_bytes()
        if self._spare_bytes < 0:
            self._spare_bytes = self._max_bytes - usage.exact_bytes()
        if self._spare_bytes >= 0:
            return 0
        # Pages count twice while a child of vfork borrows them, or if a sharer ends meanwhile.
        time.sleep(0.02)
        return OVER_MEMORY if usage.exact_bytes() > self._max_bytes else 0


def threads_on_machine() -> int:
    return int(read("/proc/loadavg").split()[3].partition(b"/")[2])


def _status(pid: int) -> tuple[str, dict[bytes, int]]:
    """Returns a /proc folder and its status: another thread's, if the first one has ended."""
    folder = f"/proc/{pid}"
    status = _numbers(f"{folder}/status")
    if b"RssAnon" not in status and status.get(b"Threads", 0) > 1:
        with suppress(OSError, IndexError):
            folder = f"{folder}/task/{os.listdir(f'{folder}/task')[-1]}"  # noqa: PTH208
            status = _numbers(f"{folder}/status")
    return folder, status


def _resident(status: dict[bytes, int]) -> int:
    return sum(status.get(name, 0) for name in (b"RssAnon", b"RssShmem", b"VmSwap", b"VmPTE"))


def _bytes_on_machine() -> int:
    sizes = _numbers("/proc/meminfo")
    held = sum(sizes.get(name, 0) for name in (b"AnonPages", b"Shmem", b"PageTables", b"SwapTotal"))
    return held - sizes.get(b"SwapFree", 0)


def _numbers(path: str) -> dict[bytes, int]:
    """Parses a /proc file's sizes, in bytes, and its count of threads."""
    numbers = {}
    for line in read(path).split(b"\n"):
        name, _, value = line.partition(b":")
        if value.endswith(b" kB") and value[:-3].strip().isdigit():
            numbers[name] = int(value[:-3]) * 1024
        elif name == b"Threads":
            numbers[name] = int(value)
    return numbers


def _file_systems(root: str) -> dict[int, int]:
    used = {}
    for place in _TMPFS_PLACES:
        with suppress(OSError):
            sizes = os.statvfs(root + place)
            used[os.stat(root + place).st_dev] = (sizes.f_blocks - sizes.f_bfree) * sizes.f_frsize
    return used


def _mapped_from(devices: set[int], folder: str) -> int:
    """Returns a process's share of mapped tmpfs files, which are already counted in full."""
    names = {b"%02x:%02x" % (os.major(device), os.minor(device)) for device in devices}
    total, is_counted = 0, False
    for words in map(bytes.split, read(f"{folder}/smaps").split(b"\n")):
        if len(words) > 3 and not words[0].endswith(b":"):
            is_counted = words[3] in names and words[1].endswith(b"s")
        elif is_counted and words[:1] == [b"Pss:"]:
            total += int(words[1]) * 1024
    return total
