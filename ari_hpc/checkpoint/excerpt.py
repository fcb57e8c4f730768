"""As many of a folder's text files as fit in a prompt."""

from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint.folders import Entry


@dataclass(frozen=True)
class Excerpt:
    texts: dict[str, str]
    others: list[str]  # the files that are not shown


def excerpt(folder: Path, entries: list[Entry], room: int, first: set[str]) -> Excerpt:
    """Whole files only: those in `first`, then the shallow and small."""
    files = [entry for entry in entries if entry.kind == "file"]
    files.sort(key=lambda entry: (entry.path not in first, entry.path.count("/"), entry.size))
    texts = {}
    for entry in files:
        cost = entry.size + len(entry.path) + 20
        if cost <= room and b"\0" not in (content := (folder / entry.path).read_bytes()):
            texts[entry.path] = content.decode(errors="replace")
            room -= cost
    others = [entry.path for entry in files if entry.path not in texts]
    return Excerpt(dict(sorted(texts.items())), others)
