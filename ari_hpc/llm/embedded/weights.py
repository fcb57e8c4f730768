"""Turns a Llama-style model from Hugging Face into the one GGUF file that llama.cpp loads."""

import json
from pathlib import Path

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from huggingface_hub import snapshot_download
from numpy.typing import NDArray

QUANTIZATION = gguf.GGMLQuantizationType.Q8_0


def download_as_gguf(repository: str, target: Path) -> None:
    source = Path(
        snapshot_download(
            repository, allow_patterns=["config.json", "tokenizer*.json", "model.safetensors"]
        )
    )
    config = json.loads((source / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "llama")
    _describe_architecture(writer, config)
    _add_vocabulary(writer, source)
    _add_tensors(writer, source / "model.safetensors", config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe_architecture(writer: gguf.GGUFWriter, config: dict[str, int]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_vocabulary(writer: gguf.GGUFWriter, source: Path) -> None:
    tokens, _, kinds = zip(*gguf.BpeVocab(source).all_tokens(), strict=True)
    control = {t["id"] for t in json.loads((source / "tokenizer.json").read_text())["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if index in control else kind for index, kind in enumerate(kinds)]
    )
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)


def _add_tensors(writer: gguf.GGUFWriter, file: Path, config: dict[str, int]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with SafetensorsLocal(file) as tensors:
        for name, tensor in tensors.items():
            values = gguf.dequantize(tensor.mmap_bytes(), gguf.GGMLQuantizationType.BF16)
            values = values.reshape(tensor.shape)
            if heads := rotated.get(name.split(".")[-2]):
                values = _pair_rotary_rows(values, heads)
            target = names.get_name(name, try_suffixes=(".weight",)) or name
            if values.ndim == 1:
                writer.add_tensor(target, values)
            else:
                packed = gguf.quantize(values, QUANTIZATION)
                writer.add_tensor(target, packed, raw_dtype=QUANTIZATION)


def _pair_rotary_rows(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Hugging Face rotates row i with row i + half a head; llama.cpp rotates neighbours."""
    rows = np.arange(len(weights)).reshape(heads, 2, -1).transpose(0, 2, 1)
    return weights[rows.ravel()]
