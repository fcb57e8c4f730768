"""Has a model write the paper's prose, a section at a time, so that a short context will do."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, get_args

from ari_hpc.gate.reading import parse_markdown, text_of
from ari_hpc.llm import prompts
from ari_hpc.llm.faults import UNUSABLE
from ari_hpc.llm.model import Model, together
from ari_hpc.llm.reply import Json
from ari_hpc.paper import numbers
from ari_hpc.paper.references import RelatedWork
from ari_hpc.paper.study import Study
from ari_hpc.text import one_line, printable

Part = Literal[
    "title",
    "abstract",
    "introduction",
    "related_work",
    "method",
    "results",
    "failures",
    "limitations",
    "conclusion",
]
PARTS: tuple[Part, ...] = get_args(Part)
Prose = dict[Part, list[str]]  # paragraphs of plain text, with the numbers filled in

MAX_PARAGRAPHS = 8
MAX_PARAGRAPH_CHARACTERS = 3000
SHOWN_CHARACTERS = 24_000


@dataclass
class Writer:
    model: Model
    study: Study
    related: RelatedWork
    written: dict[Part, str] = field(default_factory=dict)  # as the model gave it
    notes: list[str] = field(default_factory=list)

    async def draft(self) -> Prose:
        lacking = {"related_work": not self.related.papers, "failures": not self.study.failures}
        await together(self._write(part, []) for part in PARTS if not lacking.get(part))
        return self._prose()

    async def refine(self, wishes: dict[Part, list[str]]) -> Prose:
        await together(
            self._write(part, each) for part, each in wishes.items() if part in self.written
        )
        return self._prose()

    async def _write(self, part: Part, wishes: list[str]) -> None:
        study, data = self.study, self.study.data
        references = [
            (r, numbers.resolve(r, data), what) for r, what in numbers.offered(data, study.columns)
        ]

        def prompt(room: int) -> list[Json]:
            room = min(room // 2, SHOWN_CHARACTERS)
            return prompts.messages(
                "writer",
                study=study,
                part=part,
                references=references,
                papers=self.related.papers,
                files=study.code(data.best_id, room) if part == "method" else None,
                earlier=self.written.get(part),
                wishes=wishes,
                room=room,
            )

        try:
            step = "refine" if wishes else "draft"
            reply = await self.model.answer(prompt, purpose=f"{step}/{part}")
        except UNUSABLE as error:
            self.notes.append(f"A part was not written ({part}). {error.cause}")
            return
        text = (
            reply.text[: max(map(reply.text.rfind, (". ", ".\n", "。"))) + 1]
            if reply.cut_off
            else reply.text
        )
        if any(paragraphs(text, part)):
            self.written[part] = text

    def _prose(self) -> Prose:
        filled = {
            part: numbers.fill_in(self.written.get(part, ""), self.study.data) for part in PARTS
        }
        return {part: [*paragraphs(text, part)][:MAX_PARAGRAPHS] for part, text in filled.items()}


def paragraphs(markdown: str, part: Part) -> Iterator[str]:
    """Headings, tables, pictures and code are not the writer's to make."""
    for block in parse_markdown(printable(markdown)).children:
        is_text = (
            block.type == "paragraph"
            or block.type.endswith("_list")
            or (part == "title" and block.type == "heading")
        )
        for node in block.walk() if is_text else ():
            if node.type == "inline" and (
                text := one_line(text_of(node), MAX_PARAGRAPH_CHARACTERS)
            ):
                label, colon, rest = text.partition(":")
                text = rest.strip() if colon and label.lower() == part.replace("_", " ") else text
                if part == "title" and text:
                    yield one_line(text.strip('"“”「」.'), 160)
                elif text.endswith((".", "。", "!", "?", "．", ")", '."', "]", "…")):
                    yield text
