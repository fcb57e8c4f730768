"""As many of a folder's text files as fit in a prompt."""

from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint.folders import Entry
from ari_hpc.text import cut_middle

SHORTEST_CUT = 2000
LARGEST_CUT = 200_000  # a larger text is data, and not code


@dataclass(frozen=True)
class Excerpt:
    texts: dict[str, str]
    others: list[str]  # the files that are not shown


def excerpt(folder: Path, entries: list[Entry], room: int, told: str, *, whole: bool) -> Excerpt:
    """First the files that `told` names, then the shallow and small."""
    files = [entry for entry in entries if entry.kind == "file"]
    named = {entry.path for entry in files if entry.path.rpartition("/")[2] in told}
    files.sort(key=lambda entry: (entry.path not in named, entry.path.count("/"), entry.size))
    texts = {}
    for entry in files:
        cost = entry.size + len(entry.path) + 20
        may_cut = not whole and room >= SHORTEST_CUT and entry.size <= LARGEST_CUT
        if (cost <= room or may_cut) and b"\0" not in (
            content := (folder / entry.path).read_bytes()
        ):
            texts[entry.path] = cut_middle(content.decode(errors="replace"), room)
            room -= cost
    others = [entry.path for entry in files if entry.path not in texts]
    return Excerpt(dict(sorted(texts.items())), others)
