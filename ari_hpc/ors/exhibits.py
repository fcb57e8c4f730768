"""What a judge is shown of a submission: its text files, its log, and what its run wrote."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.errors import BadInput
from ari_hpc.text import cut_middle, encodable

SCRIPT, LOG = "reproduce.sh", "reproduce.log"
LONGEST_EXHIBIT = 100_000
MAX_EXHIBITS = 2000

_NOT_THE_WORK = folders.CACHES | {".venv", "venv", "node_modules", "manifest.lock"}


@dataclass(frozen=True)
class Exhibit:
    heading: str
    text: str
    is_essential: bool = False  # shown for every leaf


def exhibits_of(
    folder: Path, outputs: Collection[str] | None, *, only_outputs: bool = False
) -> list[Exhibit]:
    """`outputs` are the files that running it wrote, if that is known. No link is followed."""
    try:
        entries = [
            each
            for each in folders.walk(folder, skip=_NOT_THE_WORK.__contains__)
            if each.kind == "file"
        ]
    except folders.TooLarge as excess:
        raise BadInput(f"{folder} holds {excess}.", "Leave its data sets out.") from None
    written = set(outputs or ())
    entries = [entry for entry in entries if entry.path in written or not only_outputs]
    entries.sort(
        key=lambda each: (
            each.path not in (SCRIPT, LOG),
            each.path not in written,
            each.path.count("/"),
        )
    )
    found: list[Exhibit] = []
    secrets = Secrets()
    for entry in entries:
        if len(found) == MAX_EXHIBITS:
            break
        if (
            not secrets.is_secret(entry.path, folder / entry.path)
            and (text := _text(folder, entry)) is not None
        ):
            origin = (
                ""
                if outputs is None
                else ", written by the run"
                if entry.path in written
                else ", as submitted"
            )
            name = json.dumps(encodable(entry.path), ensure_ascii=False)
            found.append(Exhibit(f"File {name}{origin}:", text, entry.path in (SCRIPT, LOG)))
    return found


def _text(folder: Path, entry: Entry) -> str | None:
    """Of a large file, both ends."""
    with (folder / entry.path).open("rb") as stream:
        content = stream.read(LONGEST_EXHIBIT)
        stream.seek(max(entry.size - LONGEST_EXHIBIT, len(content)))
        content += stream.read()
    if b"\0" in content or content.startswith(b"%PDF"):
        return None
    return cut_middle(content.decode(errors="replace"), LONGEST_EXHIBIT)
