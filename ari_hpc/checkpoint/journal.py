"""`journal.jsonl`: one event a line, only ever appended to, by the coordinator alone."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from pydantic import TypeAdapter, ValidationError

from ari_hpc.domain.events import Event, LeaseTaken
from ari_hpc.errors import AriError

_EVENT: TypeAdapter[Event] = TypeAdapter(Event)


class HeldLease(Protocol):
    """The part of a lease that the journal needs."""

    @property
    def number(self) -> int: ...

    def require_latest(self) -> None: ...


def _whole_lines(file: Path, start: int = 0) -> bytes:
    """Drops a last line without a newline: it is still being written, or a crash cut it off."""
    if not file.exists():
        return b""
    with file.open("rb") as stream:
        stream.seek(start)
        content = stream.read()
    return content[: content.rfind(b"\n") + 1]


def read_events(file: Path) -> Iterator[Event]:
    return JournalReader(file).new_events()


def highest_lease(file: Path) -> int:
    return max((event.lease for event in read_events(file)), default=0)


class JournalReader:
    def __init__(self, file: Path) -> None:
        self.file, self._bytes_read, self._lines_read = file, 0, 0
        self._last_line = b""
        self._lease = 0  # the highest so far

    def was_replaced(self) -> bool:
        """Says whether the lines already read have changed, as after restoring a backup."""
        start = self._bytes_read - len(self._last_line)
        return not _whole_lines(self.file, start).startswith(self._last_line)

    def new_events(self) -> Iterator[Event]:
        for line in _whole_lines(self.file, self._bytes_read).splitlines(keepends=True):
            try:
                event = _EVENT.validator.validate_json(line)
            except ValidationError:
                cause = f"Line {self._lines_read + 1} of {self.file} is damaged."
                raise AriError(cause, "Restore the file from a backup.") from None
            self._bytes_read += len(line)
            self._lines_read += 1
            self._last_line = line
            if event.lease >= self._lease:
                self._lease = event.lease
                yield event


class Journal:
    """The writer. Open it before reading, so that a replaced coordinator can add nothing."""

    def __init__(self, file: Path, lease: HeldLease | None = None) -> None:
        """`lease` may be None only for a run that has never had a coordinator."""
        self._file, self._lease = file, lease
        self._require_lease()
        self._length = len(_whole_lines(file))
        self._stream = file.open("ab", buffering=0)
        self._stream.truncate(self._length)
        if lease:
            self.append([LeaseTaken()])

    def append(self, events: Sequence[Event]) -> None:
        if (length := os.fstat(self._stream.fileno()).st_size) != self._length:
            self._require_lease()  # somebody else has written
        for event in events:
            event.lease = self._lease.number if self._lease else 0
        lines = b"".join(_EVENT.dump_json(event) + b"\n" for event in events)
        try:
            written = 0
            while written < len(lines):
                written += self._stream.write(lines[written:])
            os.fsync(self._stream.fileno())
        except OSError as error:
            # On a full disk, half a line must not end up in front of the next one.
            self._stream.truncate(length)
            error.filename = str(self._file)
            raise
        self._length = length + len(lines)

    def close(self) -> None:
        self._stream.close()

    def _require_lease(self) -> None:
        if self._lease:
            self._lease.require_latest()
