"""What a model server's errors mean. Servers agree on little but words, so words are read."""

import re

from ari_hpc.errors import AriError

_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|maximum context|(prompt|input) is too long|too many tokens"
    r"|max_model_len|maximum model length|input token count|string too long|request too large"
    r"|`?inputs`? tokens",
    re.IGNORECASE,
)
_SPENT = re.compile(
    r"insufficient[ _](quota|balance|credit|funds)|per[ _-]?day|credit balance|out of credit"
    r"|(daily|monthly) (\w+ )?(limit|quota)|exceeded your current quota|billing[ _]hard"
    r"|budget has been exceeded",
    re.IGNORECASE,
)
_PER_MINUTE = re.compile(r"per[ _-]?min", re.IGNORECASE)
_NO_TOOLS = re.compile(
    r"not support (tool|function)|enable-auto-tool-choice|tools param requires"
    r"|tool(s| use| calling) (is|are) not supported|support tool use",
    re.IGNORECASE,
)
_UNREADABLE_OUTPUT = re.compile(
    r"tool_use_failed|(failed to|error) pars\w+ (tool call|input)|does not match the expected",
    re.IGNORECASE,
)


class ModelError(AriError):
    def redact(self, key: str) -> None:
        if len(key) >= 8:  # a shorter one is a placeholder, and may well be a word
            self.cause = self.cause.replace(key, "[the key]")


class ModelUnavailable(ModelError):
    """No request will work until somebody acts, so the run pauses."""


class Outage(ModelError):
    """The same request may work in a moment."""

    def __init__(self, cause: str, retry_after: float | None = None, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.retry_after = retry_after


class ContextOverflow(ModelError):
    """Only a shorter request can work."""


class AllowanceSpent(ContextOverflow):
    """The request could cost more tokens than were set aside for it."""


class RequestRefused(ModelError):
    """This request will never work, though others may."""


class BadReply(ModelError):
    """The model's answer was not of the form asked for."""


# The run can do without such an answer, as it cannot without its server.
UNUSABLE = (BadReply, RequestRefused, ContextOverflow)


def classify(status: int, message: str, retry_after: float | None = None) -> ModelError:
    cause = f"The model's server answered {status}: {message}"
    if _UNREADABLE_OUTPUT.search(message):  # first, since it quotes the model, who may say anything
        return BadReply(cause)
    is_spent = status < 500 and _SPENT.search(message) and not _PER_MINUTE.search(message)
    if status == 402 or is_spent:
        return ModelUnavailable(cause, "Top up the account, or wait for its quota to return.")
    is_rate_limit = status == 429 and "request too large" not in message.lower()
    if status == 413 or (_OVERFLOW.search(message) and not is_rate_limit):
        return ContextOverflow(cause)
    if _NO_TOOLS.search(message):
        fix = "Turn on the server's tool calling, or pass `--set agent.mode=rewrite`."
        return ModelUnavailable(cause, fix)
    if status in (401, 403):
        return ModelUnavailable(cause, "Check OPENAI_API_KEY.")
    if status in (404, 405):
        return ModelUnavailable(cause, "Check ARI_MODEL, and that OPENAI_BASE_URL ends with /v1.")
    if status in (408, 409, 425, 429) or status >= 500:
        return Outage(cause, retry_after)
    return RequestRefused(cause)
