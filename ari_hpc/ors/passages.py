"""The parts of a paper that bear on a question, where the whole does not fit a prompt."""

import re
from functools import cached_property

from ari_hpc.gate.passages import sentences
from ari_hpc.memory import keywords

PASSAGE_CHARACTERS = 1200
SHARED_TERMS = 0.7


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
        """In the paper's order."""
        if len(self.text) <= room:
            return self.text
        count = max(room // PASSAGE_CHARACTERS, 1)
        ranked = [0, *keywords.rank(self.passages, topic, count), *range(len(self.passages))]
        chosen = sorted(list(dict.fromkeys(ranked[count == 1 :]))[:count])
        return "\n[…]\n".join(self.passages[at] for at in chosen)[:room]

    def own_words(self, quote: str) -> str:
        """The sentence that a model has quoted loosely, or else the quote as it is."""
        said = set(keywords.terms(quote))
        for at in keywords.rank(self.sentences, quote, 1):
            if len(said & {*keywords.terms(self.sentences[at])}) >= SHARED_TERMS * len(said):
                return self.sentences[at]
        return quote
