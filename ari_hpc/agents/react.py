"""The ReAct loop: the model reasons, calls tools over MCP, and reads what came of it."""

import json
from dataclasses import dataclass, field

from ari_hpc.checkpoint.trace import Trace
from ari_hpc.harness.workbench import Workbench
from ari_hpc.llm import tokens
from ari_hpc.llm.faults import AllowanceSpent, BadReply, ContextOverflow
from ari_hpc.llm.model import Model
from ari_hpc.llm.reply import Json, Reply
from ari_hpc.llm.toolbox import Toolbox
from ari_hpc.text import cut_middle, one_line

FOLD_ABOVE = 0.7  # of the context; the rest is for the reply
FOLD_TO = 0.4  # folding changes the prefix that the server has cached, so it is done seldom
MAX_NOTES = 30
MIN_RESULT_CHARACTERS = 200

MAX_IDLE_REPLIES = 3

_USE_A_TOOL = "Nothing was run. Go on by calling a tool, or call `finish` if you are done."
_CUT_OFF = "Not run: the call was cut off at the token limit. Send it in smaller pieces."
_NOT_JSON = "Not run: the arguments are not a JSON object."
_NOT_FINISHED = "Not finished, since a call before this one failed."


@dataclass
class Conversation:
    """The messages of a loop. Old steps are folded into notes, so that they fit the context."""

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
        """Shortens it after an overflow. Returns False if nothing is left to give up."""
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


@dataclass
class ReactLoop:
    model: Model
    bench: Workbench
    conversation: Conversation
    trace: Trace
    toolbox: Toolbox

    async def run(self, steps: int) -> str:
        """Returns the model's summary, or why there is none."""
        idle_replies = 0
        for _ in range(steps):
            reply = await self._next_reply()
            calls = [call.as_sent()["function"] for call in reply.calls]
            self.trace.add("reply", reply.text, calls=calls, tokens=reply.tokens.model_dump())
            results = await self._run_calls(reply)
            if self.bench.summary is not None:
                return self.bench.summary
            idle_replies = 0 if results else idle_replies + 1
            if idle_replies == MAX_IDLE_REPLIES:
                return "The model stopped calling tools."
            nudge = [{"role": "user", "content": _USE_A_TOOL}]
            self.conversation.add([reply.as_message(), *(results or nudge)])
        return f"The loop reached its limit of {steps} steps."

    async def _next_reply(self) -> Reply:
        while True:
            try:
                return await self.model.chat(self.conversation.messages(), self.toolbox.functions)
            except BadReply:
                return Reply(text="(an unreadable tool call)")
            except ContextOverflow as overflow:
                if isinstance(overflow, AllowanceSpent) or not self.conversation.shrink():
                    raise

    async def _run_calls(self, reply: Reply) -> list[Json]:
        results, any_failed = [], False
        for call in reply.calls:
            if call.arguments is None:
                text, failed = _CUT_OFF if reply.cut_off else _NOT_JSON, True
            elif call.name == "finish" and any_failed:
                text, failed = _NOT_FINISHED, True
            else:
                text, failed = await self.toolbox.call(call.name, call.arguments)
                text = cut_middle(text, 3 * self.bench.max_characters)
            self.bench.raise_if_broken()
            any_failed |= failed
            self.trace.add("result", text, tool=call.name)
            results.append({"role": "tool", "tool_call_id": call.id, "content": text})
        return results
