"""A loop's conversation, folded so that it fits the model's context."""

import json
from dataclasses import dataclass, field

from ari_hpc.llm import tokens
from ari_hpc.llm.reply import Json
from ari_hpc.text import cut_middle, one_line

FOLD_ABOVE = 0.7  # of the context; the rest is for the reply
FOLD_TO = 0.4  # folding changes the prefix that the server has cached, so it is done seldom
MAX_NOTES = 30
MIN_RESULT_CHARACTERS = 200


@dataclass
class History:
    pinned: list[Json]  # the goal and the task, which are never folded
    context_tokens: int
    steps: list[list[Json]] = field(default_factory=list)  # each a reply and its results
    notes: list[str] = field(default_factory=list)  # a line for each folded step

    def messages(self) -> list[Json]:
        system, task = self.pinned
        if self.notes:
            notes = "\n".join(self.notes[-MAX_NOTES:])
            task = {
                **task,
                "content": f"{task['content']}\n\nYour earlier steps, in short:\n{notes}",
            }
        return [system, task, *(message for step in self.steps for message in step)]

    def add(self, step: list[Json]) -> None:
        self.steps.append(step)
        if self._size() > FOLD_ABOVE * self.context_tokens:
            self._fold_to(FOLD_TO * self.context_tokens)

    def shrink(self) -> bool:
        """After an overflow. False if nothing is left to give up."""
        before = self._size()
        self.context_tokens = min(self.context_tokens, before)
        self._fold_to(FOLD_TO * self.context_tokens)
        if self._size() >= before and self.steps:
            self.notes.append(_note(self.steps.pop()))
        if self._size() >= before:
            self.notes.clear()
        return self._size() < before

    def _size(self) -> int:
        return tokens.estimate(self.messages())

    def _fold_to(self, target: float) -> None:
        size = self._size()
        while size > target and len(self.steps) > 1:
            step = self.steps.pop(0)
            self.notes.append(_note(step))
            size -= tokens.estimate(step) - tokens.estimate(self.notes[-1])
        if size > target and self.steps:
            reply, *results = self.steps[0]
            room = (target - size + tokens.estimate(results)) * tokens.BYTES_PER_TOKEN
            each = max(int(room / max(len(results), 1)), MIN_RESULT_CHARACTERS)
            cut = [{**result, "content": cut_middle(result["content"], each)} for result in results]
            self.steps[0] = [reply, *cut]


def _note(step: list[Json]) -> str:
    reply, *results = step
    calls = [call["function"] for call in reply.get("tool_calls", ())]
    did = "; ".join(
        f"{call['name']} {' '.join(map(str, json.loads(call['arguments']).values()))}"
        for call in calls
    )
    outcome = results[-1]["content"] if calls else ""
    return f"- {one_line(did or reply['content'], 80)} → {one_line(outcome, 80)}"
