"""The embedded server with a real model: the demo's smallest sibling."""

import sys

import pytest

from ari_hpc.llm.embedded.weights import download_as_gguf

ASK = """
import openai
question = {"role": "user", "content": "What is the capital of France?"}
reply = openai.chat.completions.create(model="m", messages=[question], temperature=0, max_tokens=12)
print(reply.choices[0].message.content)
try:
    openai.OpenAI(api_key="wrong").chat.completions.create(model="m", messages=[question])
except openai.AuthenticationError:
    print("A wrong key is refused.")
"""


def test_converted_weights_talk_sense_behind_a_key(lab):
    try:
        download_as_gguf("HuggingFaceTB/SmolLM2-135M-Instruct", lab.path / "small.gguf")
    except OSError as error:
        pytest.skip(f"needs Hugging Face: {error}")
    said = lab.call(
        "model", "local", "--gguf", "small.gguf", "--", sys.executable, "-c", ASK
    ).stdout
    assert "Paris" in said
    assert "A wrong key is refused." in said
