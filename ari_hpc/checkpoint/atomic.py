"""Writes and renames that hold on NFS and Lustre, and through a crash."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from pydantic import BaseModel


def write_model(file: Path, model: BaseModel) -> None:
    write_text(file, model.model_dump_json(indent=1) + "\n")


def write_text(file: Path, text: str) -> None:
    write_bytes(file, text.encode())


def write_bytes(file: Path, content: bytes) -> None:
    """Writes atomically: a reader sees either the old content or all of the new."""
    with _draft(file, content) as draft:
        draft.replace(file)


def set_aside(path: Path) -> Path:
    """Renames something that a person has edited to an unused name beside it, to keep it."""
    names = (path.with_stem(f"{path.stem}.edited-{number}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))


def create_once(file: Path, text: str) -> bool:
    """Creates `file` unless it exists. Of several callers at once, exactly one gets True."""
    with _draft(file, text.encode()) as draft:
        try:
            os.link(draft, file)
        except FileExistsError:
            # NFS may repeat a request that had succeeded, and then report this.
            return draft.stat().st_nlink == 2
        return True


def take(source: Path, own_name: Path) -> bool:
    """Renames a file that others may want too, and says whether this caller got it."""
    try:
        source.rename(own_name)
    except FileNotFoundError:
        # NFS may have repeated a rename that succeeded. It caches look-ups, so list the folder.
        return own_name.name in os.listdir(own_name.parent)  # noqa: PTH208
    return True


def names_in(folder: Path) -> list[str]:
    """Lists a folder without its hidden files, such as drafts and the `.nfs` files of NFS."""
    return [name for name in os.listdir(folder) if not name.startswith(".")]  # noqa: PTH208


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with naming_errors(path):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def naming_errors(file: Path) -> Iterator[None]:
    """Adds the file's name to an OSError, since a failed write to an open file has none."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(file)
        raise


@contextmanager
def _draft(file: Path, content: bytes) -> Iterator[Path]:
    draft = file.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        with naming_errors(file), draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)
