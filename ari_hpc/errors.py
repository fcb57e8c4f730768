"""Errors that reach the user as one message, with a cause and a fix."""

from collections.abc import Iterable
from difflib import get_close_matches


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


def suggest(word: str, known: Iterable[str], otherwise: str) -> str:
    nearest = get_close_matches(word, list(known), n=1)
    return f"Did you mean `{nearest[0]}`?" if nearest else otherwise
