from hypothesis import given
from hypothesis import strategies as st

from ari_hpc.agents.react import Conversation
from ari_hpc.llm import tokens
from tests.support.scripted_model import call

PINNED = [{"role": "system", "content": "The goal."}, {"role": "user", "content": "The task."}]


def step(asked, told):
    reply = {"role": "assistant", "content": "", "tool_calls": [call("bash", command="c" * asked)]}
    return [reply, {"role": "tool", "tool_call_id": "call-bash", "content": "r" * told}]


@given(st.lists(st.tuples(st.integers(0, 4000), st.integers(0, 100_000)), max_size=40))
def test_it_fits_and_stays_valid_with_the_goal_pinned(sizes):
    history = Conversation(PINNED, 8000)
    for size in sizes:
        history.add(step(*size))
        system, task, *rest = history.messages()
        assert system == PINNED[0]
        assert task["content"].startswith("The task.")
        assert [message["role"] for message in rest] == ["assistant", "tool"] * (len(rest) // 2)
        assert tokens.estimate(history.messages()) < 8000


def test_most_requests_only_add_to_the_one_before():
    history, extended = Conversation(PINNED, 16_000), 0
    for _ in range(80):
        before = history.messages()
        history.add(step(100, 1000))
        extended += history.messages()[: len(before)] == before
    assert 70 <= extended < 80


def test_each_shrinking_gives_a_shorter_request_until_nothing_is_left():
    history = Conversation(PINNED, 10**6)
    for _ in range(5):
        history.add(step(3000, 3000))
    sizes = [tokens.estimate(history.messages())]
    while history.shrink():
        sizes.append(tokens.estimate(history.messages()))
    assert sizes == sorted(set(sizes), reverse=True)
    assert history.messages() == PINNED
