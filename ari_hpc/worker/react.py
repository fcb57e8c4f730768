"""The ReAct loop: the model reasons, calls tools over MCP, and reads what came of it."""

from dataclasses import dataclass

from ari_hpc.checkpoint.trace import Trace
from ari_hpc.harness.workbench import Workbench
from ari_hpc.llm.faults import AllowanceSpent, BadReply, ContextOverflow
from ari_hpc.llm.model import Model
from ari_hpc.llm.reply import Json, Reply
from ari_hpc.llm.toolbox import Toolbox
from ari_hpc.text import cut_middle
from ari_hpc.worker.history import History

MAX_IDLE_REPLIES = 3

_USE_A_TOOL = "Nothing was run. Go on by calling a tool, or call `finish` if you are done."
_CUT_OFF = "Not run: the call was cut off at the token limit. Send it in smaller pieces."
_NOT_JSON = "Not run: the arguments are not a JSON object."
_NOT_FINISHED = "Not finished, since a call before this one failed."


@dataclass
class ReactLoop:
    model: Model
    bench: Workbench
    history: History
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
            self.history.add([reply.as_message(), *(results or nudge)])
        return f"The loop reached its limit of {steps} steps."

    async def _next_reply(self) -> Reply:
        while True:
            try:
                return await self.model.chat(self.history.messages(), self.toolbox.functions)
            except BadReply:
                return Reply(text="(an unreadable tool call)")
            except ContextOverflow as overflow:
                if isinstance(overflow, AllowanceSpent) or not self.history.shrink():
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
