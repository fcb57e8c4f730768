"""Guesses at token counts, without a tokenizer."""

import json
import re
from collections.abc import Sequence
from typing import Any

BYTES_PER_TOKEN = 3  # on the safe side for code and for Japanese
PICTURE_TOKENS = 3000
_PICTURE = re.compile(r'(?<="url": ")data:image/\w+;base64,[^"]*')
_WORD = re.compile(r"[A-Za-z]+|\d+|[^\x00-\x7f\W]{1,3}")


def at_most(value: object) -> int:
    """No tokenizer makes more than one token of a byte."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return len(_PICTURE.sub("." * PICTURE_TOKENS, text).encode(errors="replace"))


def estimate(value: object) -> int:
    return at_most(value) // BYTES_PER_TOKEN


def was_cut(messages: Sequence[dict[str, Any]], counted: int) -> bool:
    """Whether the server counted fewer tokens than any tokenizer could: it dropped some."""
    text = " ".join(m["content"] for m in messages if isinstance(m.get("content"), str))
    if counted == 0 or len(text) < 4 * counted:
        return False
    words = len(_WORD.findall(text))
    return words > 300 and counted < 0.7 * words
