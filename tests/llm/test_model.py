"""The client, against the quirks of real servers, replayed on loopback."""

import json
import time

import pytest
from pydantic import BaseModel

from ari_hpc.domain.report import Ledger, Tokens
from ari_hpc.llm.faults import (
    AllowanceSpent,
    BadReply,
    ContextOverflow,
    ModelUnavailable,
    RequestRefused,
)
from ari_hpc.llm.model import Model
from ari_hpc.llm.server import Server
from ari_hpc.settings.schema import LlmSettings
from tests.support.scripted_model import call, completion

pytestmark = pytest.mark.anyio

HELLO = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": "bash"}}]
LS = {"command": "ls"}


class Form(BaseModel):
    number: int


@pytest.fixture
async def client(model):
    servers = []

    def client(*answers, **settings):
        """The server gives these answers in turn, and then the last again."""
        waiting = list(answers)
        model.intercept = lambda _: waiting.pop(0) if len(waiting) > 1 else waiting[0]
        llm = LlmSettings(**{"base_url": model.url, "model": "m", "patience": "20s", **settings})
        servers.append(Server(llm))
        return Model(servers[-1], "agent", Ledger(), 8000)

    yield client
    for server in servers:
        await server.__aexit__()


def error(status, message, **headers):
    return status, {"error": {"message": message}}, headers


def text(content, **more):
    return completion({"content": content, **more})


async def test_only_what_is_configured_is_sent_and_tokens_are_counted(client, model):
    usage = {"prompt_tokens": 9, "completion_tokens": 2}
    chat = client(
        completion({"content": "Hi"}, **usage, prompt_tokens_details={"cached_tokens": 4})
    )
    await chat.chat(HELLO)
    await chat.chat(HELLO)
    assert model.requests[0] == {"model": "m", "messages": HELLO}
    assert chat.ledger.root == {"agent": Tokens(calls=2, prompt=18, cached=8, completion=4)}


async def test_refused_parameters_are_dropped_or_renamed_for_good(client, model):
    chat = client(
        error(400, "Unsupported value: 'temperature' does not support 0.2 with this model."),
        error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        text("Hi"),
        temperature=0.2,
        max_tokens=50,
    )
    await chat.chat(HELLO)
    await chat.chat(HELLO)
    assert (
        model.requests[2:] == [{"model": "m", "messages": HELLO, "max_completion_tokens": 50}] * 2
    )


async def test_a_server_without_schemas_or_a_system_role(client, model):
    chat = client(
        error(400, "This response_format type is unavailable now"),
        error(400, "'response_format.type' must be 'text'"),
        error(400, "System role not supported"),
        text('{"number": 3}'),
    )
    assert (await chat.structured_output(Form, lambda _: HELLO)).number == 3
    formats = [request.get("response_format", {}).get("type") for request in model.requests]
    assert formats == ["json_schema", "json_object", None, None]
    assert model.requests[-1]["messages"] == [{"role": "user", "content": "Be brief.\n\nHello"}]
    picture = {"type": "image_url", "image_url": {"url": "data:,"}}
    await chat.chat([HELLO[0], {"role": "user", "content": [picture]}])
    assert model.requests[-1]["messages"][0]["content"][1:] == [picture]


@pytest.mark.parametrize(
    "answer",
    [
        text('```json\n{"number": 3}\n```'),
        text('Sure [1]! {"number": 3,} Hope that helps.'),
        text('<think>{"number": 1}?</think>\n{"number": 3}'),
        text('{"number": 1}, no wait.</think>{"number": "3"}'),
        text([{"type": "thinking", "thinking": []}, {"type": "text", "text": '{"number": 3}'}]),
        text(None, reasoning_content='{"number": 3}'),
        text({"number": 3}),
    ],
)
async def test_a_form_in_any_wrapping(client, answer):
    assert await client(answer).structured_output(Form, lambda _: HELLO) == Form(number=3)


async def test_a_useless_answer_is_asked_for_again_but_not_for_ever(client):
    assert (
        await client(text("No."), text('{"number": 3}')).structured_output(Form, lambda _: HELLO)
    ).number == 3
    with pytest.raises(BadReply, match="number"):
        await client(text('{"number": "many"}')).structured_output(Form, lambda _: HELLO)


@pytest.mark.parametrize(
    "message",
    [
        {"tool_calls": [call("bash", **LS)]},
        {"tool_calls": [{"function": {"name": "bash", "arguments": LS}}]},
        {"tool_calls": [{"function": {"name": "bash", "arguments": json.dumps(json.dumps(LS))}}]},
        {"tool_calls": [call("functions.bash<|channel|>commentary", **LS)]},
        {"function_call": call("bash", **LS)["function"]},
        {"content": f"Look.<tool_call>{json.dumps({'name': 'bash', 'arguments': LS})}</tool_call>"},
        {"content": f"```json\n{json.dumps({'name': 'bash', 'parameters': LS})}\n```"},
    ],
)
async def test_a_tool_call_in_any_wrapping(client, message):
    [found] = (await client(completion(message)).chat(HELLO, TOOLS)).calls
    assert (found.name, found.arguments) == ("bash", LS)
    assert found.id


async def test_calls_get_ids_of_their_own_and_signatures_are_shown_again(client):
    signed = {**call("bash", **LS), "extra_content": {"signature": "s"}}
    message = {"tool_calls": [signed, call("bash", **LS)], "reasoning_content": "hm"}
    history = (await client(completion(message)).chat(HELLO, TOOLS)).as_message()
    first, second = history["tool_calls"]
    assert first["id"] != second["id"]
    assert (first["extra_content"], history["reasoning_content"]) == ({"signature": "s"}, "hm")


@pytest.mark.parametrize("arguments", ['{"command": "rm -rf bui', '{"command": "rm -rf bui"}'])
async def test_arguments_that_were_cut_off_are_not_used(client, arguments):
    cut = {"id": "1", "function": {"name": "bash", "arguments": arguments}}
    reply = await client(completion({"tool_calls": [cut]}, "length")).chat(HELLO, TOOLS)
    assert reply.calls[0].arguments is None
    assert reply.as_message()["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize(
    "outage",
    [
        error(503, "Loading model"),
        error(
            429, "Rate limit reached on requests per min. See billing.", **{"Retry-After": "0.1"}
        ),
        error(429, "Too many tokens, please wait before trying again."),
        error(500, "Failed near `daily limit = 1`"),
        (502, "<html>Bad gateway</html>"),
        (200, "<html>Please log in</html>"),
        (200, {"choices": []}),
        (200, {"error": {"code": 502, "message": "Provider returned error"}}),
    ],
)
async def test_an_outage_is_waited_out(client, outage):
    assert (await client(outage, text("Hi")).chat(HELLO)).text == "Hi"


@pytest.mark.parametrize(
    ("answer", "raised", "advice"),
    [
        (error(429, "You exceeded your current quota"), ModelUnavailable, "Top up"),
        (error(429, "Limit reached on tokens per day"), ModelUnavailable, "Top up"),
        (error(429, "Slow down", **{"Retry-After": "86400"}), ModelUnavailable, "Slow down"),
        (error(402, "Insufficient Balance"), ModelUnavailable, "Top up"),
        (error(401, "Wrong key"), ModelUnavailable, "OPENAI_API_KEY"),
        (error(404, "No such model"), ModelUnavailable, "ARI_MODEL"),
        (error(400, "gemma does not support tools"), ModelUnavailable, "agent.mode=rewrite"),
        (error(400, "This model's maximum context length is 8192"), ContextOverflow, "8192"),
        (error(500, "request exceeds the available context size"), ContextOverflow, "context"),
        (error(400, "Flagged by the content filter"), RequestRefused, "filter"),
    ],
)
async def test_what_waiting_cannot_cure_is_not_sent_again(client, model, answer, raised, advice):
    with pytest.raises(raised, match=advice):
        await client(answer).chat(HELLO)
    assert len(model.requests) == 1


async def test_a_long_outage_ends_in_a_pause(client, model):
    with pytest.raises(ModelUnavailable, match="503"):
        await client(error(503, "down"), patience="2s").chat(HELLO)
    assert len(model.requests) > 1


async def test_a_key_that_the_server_quotes_is_not_passed_on(client, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    with pytest.raises(ModelUnavailable) as refusal:
        await client(error(401, "Wrong key sk-very-secret")).chat(HELLO)
    assert "sk-very-secret" not in str(refusal.value)


@pytest.mark.parametrize("words", ["the quick brown fox ", "素早い茶色の狐が跳ぶ。"])
async def test_a_silent_cut_is_noticed(client, words):
    long = [{"role": "user", "content": words * 3000}]
    with pytest.raises(ContextOverflow, match="silently cut"):
        await client(completion({"content": "?"}, prompt_tokens=4096)).chat(long)
    assert await client(completion({"content": "!"}, prompt_tokens=12_000)).chat(long)


async def test_a_prompt_that_overflows_is_shortened(client, model):
    chat = client(error(400, "prompt is too long"), text("Hi"))
    await chat.answer(lambda room: [{"role": "user", "content": "x" * min(room, 1000)}])
    assert [len(request["messages"][0]["content"]) for request in model.requests] == [1000, 750]


@pytest.mark.parametrize(
    ("entry", "size"),
    [({"max_model_len": 4096}, 4096), ({"meta": {"n_ctx": 8192}}, 8192), ({}, None)],
)
async def test_the_context_is_read_from_the_list_of_models(client, model, entry, size):
    model.models = [{"id": "other", "max_model_len": 1}, {"id": "m", **entry}]
    assert await client().server.context_tokens("m") == size


async def test_a_request_that_outlasts_the_patience_is_still_tried_again(client, model):
    chat = client(timeout="1.5s", patience="1.4s")
    model.intercept = lambda _: time.sleep(2) if len(model.requests) == 1 else text("Hi")
    assert (await chat.chat(HELLO)).text == "Hi"


async def test_no_request_could_cost_more_than_its_allowance(client, model):
    chat = client(completion({"content": "Hi"}, prompt_tokens=20, completion_tokens=300))
    chat.allowance = 1000
    with pytest.raises(AllowanceSpent):  # noqa: PT012
        while True:
            left = chat.allowance - chat.ledger.total
            await chat.chat(HELLO)
            assert 20 + model.requests[-1]["max_tokens"] <= left
    assert chat.ledger.total == 960
