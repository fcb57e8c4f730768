"""Fits a node's changes into the judge's prompt: all of their names, then code, then data."""

from collections.abc import Sequence
from dataclasses import dataclass

from ari_hpc.checkpoint.diff import FileDiff
from ari_hpc.text import cut_middle

MOST_DATA_CHARACTERS = 8000
SHORTEST_PART = 200


@dataclass(frozen=True)
class ShownChanges:
    names: str
    diff: str


def shown_changes(diffs: Sequence[FileDiff], room: int) -> ShownChanges:
    code, data = ([each for each in diffs if each.is_code == kind] for kind in (True, False))
    names = cut_middle(
        "\n".join(f"{each.change} {each.name}" for each in (*code, *data)), room // 2
    )
    code_text = _fitted(code, room - len(names))
    left = room - len(names) - len(code_text)
    # Where no code has changed, the data is the node's work.
    most = MOST_DATA_CHARACTERS if code else 3 * MOST_DATA_CHARACTERS
    return ShownChanges(names, code_text + _fitted(data, min(left, most)))


def _fitted(diffs: Sequence[FileDiff], room: int) -> str:
    """Each gets an equal share of the room, and what the short ones leave goes to the long ones."""
    texts = {}
    for done, each in enumerate(sorted(diffs, key=lambda each: len(each.text))):
        share = max(room // (len(diffs) - done), SHORTEST_PART)
        if min(share, len(each.text)) <= room:
            texts[each.name] = cut_middle(each.text, share)
            room -= len(texts[each.name])
    return "".join(texts.get(each.name, "") for each in diffs)
