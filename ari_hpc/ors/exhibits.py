"""What the grader is shown: a submission's files and log, and passages of its paper."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.errors import BadInput
from ari_hpc.gate.passages import sentences
from ari_hpc.memory import keywords
from ari_hpc.text import cut_middle, encodable

SCRIPT, LOG = "reproduce.sh", "reproduce.log"
LONGEST_EXHIBIT = 100_000
MAX_EXHIBITS = 2000

PASSAGE_CHARACTERS = 1200
SHARED_TERMS = 0.7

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
    """Returns only both ends of a large file, and None for a binary one."""
    with (folder / entry.path).open("rb") as stream:
        content = stream.read(LONGEST_EXHIBIT)
        stream.seek(max(entry.size - LONGEST_EXHIBIT, len(content)))
        content += stream.read()
    if b"\0" in content or content.startswith(b"%PDF"):
        return None
    return cut_middle(content.decode(errors="replace"), LONGEST_EXHIBIT)


class PaperText:
    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def sentences(self) -> list[str]:
        paragraphs = (" ".join(each.split()) for each in re.split(r"\n\s*\n", self.text))
        whole = (sentence for paragraph in paragraphs for sentence in sentences(paragraph))
        size = PASSAGE_CHARACTERS
        return [each[at : at + size] for each in whole for at in range(0, len(each), size)]

    @cached_property
    def passages(self) -> list[str]:
        passages = [""]
        for sentence in self.sentences:
            if len(passages[-1]) + len(sentence) > PASSAGE_CHARACTERS:
                passages.append("")
            passages[-1] += f"{sentence} "
        return passages

    def about(self, topic: str, room: int) -> str:
        """Returns the passages that bear on the topic, in the paper's order."""
        if len(self.text) <= room:
            return self.text
        count = max(room // PASSAGE_CHARACTERS, 1)
        ranked = [0, *keywords.rank(self.passages, topic, count), *range(len(self.passages))]
        chosen = sorted(list(dict.fromkeys(ranked if count > 1 else ranked[1:]))[:count])
        return "\n[…]\n".join(self.passages[at] for at in chosen)[:room]

    def own_words(self, quote: str) -> str:
        """Returns the sentence that a model has quoted loosely, or else the quote as it is."""
        said = set(keywords.terms(quote))
        for at in keywords.rank(self.sentences, quote, 1):
            if len(said & {*keywords.terms(self.sentences[at])}) >= SHARED_TERMS * len(said):
                return self.sentences[at]
        return quote
