"""An OpenAI-compatible /v1/embeddings for an ONNX sentence model: HOST PORT REPOSITORY."""

import sys

import numpy as np
import onnxruntime
import uvicorn
from fastapi import FastAPI
from huggingface_hub import hf_hub_download
from pydantic import BaseModel
from tokenizers import Tokenizer

MAX_TOKENS = 256  # the length that the model was trained for

host, port, repository = sys.argv[1:]
onnxruntime.disable_telemetry_events()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
encoder = onnxruntime.InferenceSession(hf_hub_download(repository, "onnx/model.onnx"), options)
tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
tokenizer.no_padding()
tokenizer.enable_truncation(MAX_TOKENS)
app = FastAPI()


class Request(BaseModel):
    input: list[str]


def vector(text: str) -> list[float]:
    tokens = tokenizer.encode(text)
    columns = {
        "input_ids": tokens.ids,
        "attention_mask": tokens.attention_mask,
        "token_type_ids": tokens.type_ids,
    }
    states, *_ = encoder.run(None, {name: np.array([row]) for name, row in columns.items()})
    return states[0].mean(axis=0).tolist()


@app.post("/v1/embeddings")
def embeddings(request: Request):
    vectors = enumerate(map(vector, request.input))
    return {"data": [{"index": index, "embedding": each} for index, each in vectors]}


uvicorn.run(app, host=host, port=int(port), log_level="warning")
