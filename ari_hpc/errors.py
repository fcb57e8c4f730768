"""Errors that reach the user as one message, with a cause and a fix."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class AriError(Exception):
    exit_code = 1

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__()
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}\n{self.fix}" if self.fix else self.cause


class BadInput(AriError):
    """The user's files, settings or arguments are at fault."""

    exit_code = 2


class DiskFull(AriError):
    def __init__(self, folder: Path, reason: str) -> None:
        super().__init__(f"The disk that holds {folder} is full: {reason}.", "Free some room.")
        self.folder = folder


def full_disk(error: BaseException, likely_folder: Path) -> DiskFull | None:
    """Returns None unless the disk is full. `likely_folder` stands in if no file is named."""
    if not isinstance(error, OSError) or error.errno not in (errno.ENOSPC, errno.EDQUOT):
        return None
    file = error.filename2 or error.filename
    return DiskFull(Path(file).absolute().parent if file else likely_folder, str(error.strerror))


def suggest(word: str, known: Iterable[str], otherwise: str) -> str:
    nearest = get_close_matches(word, list(known), n=1)
    return f"Did you mean `{nearest[0]}`?" if nearest else otherwise
