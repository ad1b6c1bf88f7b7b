"""Convert a SmolLM2 checkpoint from Hugging Face's layout to the GGUF file that llama.cpp loads.

llama.cpp's own converter needs PyTorch, which is a larger download than the model.
"""

import json
from pathlib import Path

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal

CHECKPOINT_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
ARCHITECTURE = gguf.MODEL_ARCH.LLAMA
# Half the size of 16-bit weights, and faster on a CPU.
MATRIX_TYPE = gguf.GGMLQuantizationType.Q8_0


def convert(checkpoint: Path, target: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    _add_dimensions(writer, config)
    _add_tokenizer(writer, checkpoint)
    _add_weights(writer, checkpoint, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_dimensions(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    text_by_id = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    control_ids = {token["id"] for token in tokenizer["added_tokens"]}
    ids = range(len(text_by_id))
    writer.add_tokenizer_model("gpt2")  # llama.cpp's name for byte-level BPE
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([text_by_id[number] for number in ids])
    writer.add_token_types([gguf.TokenType.CONTROL if n in control_ids else gguf.TokenType.NORMAL for n in ids])
    writer.add_add_bos_token(False)  # The chat template already starts with it.
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer, quiet=True)


def _add_weights(writer: gguf.GGUFWriter, checkpoint: Path, config: dict) -> None:
    gguf_names = gguf.TensorNameMap(ARCHITECTURE, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    with SafetensorsLocal(checkpoint / "model.safetensors") as tensors:
        for name, tensor in tensors.items():
            kind, stem = gguf_names.get_type_and_name(name.removesuffix(".weight"))
            weights = _as_float32(tensor)
            if kind in (gguf.MODEL_TENSOR.ATTN_Q, gguf.MODEL_TENSOR.ATTN_K):
                weights = weights[_rotary_row_order(len(weights), head_size)]
            stored_as = MATRIX_TYPE if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
            writer.add_tensor(f"{stem}.weight", gguf.quantize(weights, stored_as), raw_dtype=stored_as)


def _as_float32(tensor: LocalTensor) -> np.ndarray:
    return gguf.dequantize(tensor.mmap_bytes(), gguf.GGMLQuantizationType[tensor.dtype]).reshape(tensor.shape)


def _rotary_row_order(rows: int, head_size: int) -> list[int]:
    """Hugging Face rotates each row with the one half a head further on; llama.cpp wants the two side by side."""
    half = head_size // 2
    firsts = (head + offset for head in range(0, rows, head_size) for offset in range(half))
    return [row for first in firsts for row in (first, first + half)]
