"""Write an autoregressive model in CTranslate2's format."""

from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs

from longtail.export.quantization import MATMUL_MAX_LEVEL, quantize_rows
from longtail.models.base import TranslationModel
from longtail.text.vocabulary import MAX_SENTENCE_TOKENS, Vocabulary


def write_ctranslate2_model(
    model: TranslationModel, vocabulary: Vocabulary, output_directory: Path, int8: bool
) -> None:
    """Write `model` and its `vocabulary` to `output_directory`, with quantized matrices if `int8`, else in fp32."""
    config = model.transformer.config
    weights = {
        name.removesuffix(".weight"): tensor.float().numpy(force=True)
        for name, tensor in model.transformer.state_dict().items()
    }
    weights["embedding"] = weights["embedding"][: len(vocabulary)]

    def set_layer_norm(spec: Any, name: str) -> None:
        spec.gamma = weights[name]
        spec.beta = np.zeros(config.width, np.float32)

    def set_weight(spec: Any, name: str) -> None:
        spec.weight = weights[name]
        if int8:
            spec.weight, scales = quantize_rows(weights[name], MATMUL_MAX_LEVEL)
            spec.weight_scale = 1 / scales

    def set_sublayer(spec: Any, name: str, linear_specs: list[Any], linear_names: tuple[str, ...]) -> None:
        set_layer_norm(spec.layer_norm, f"{name}.norm")
        for linear_spec, linear_name in zip(linear_specs, linear_names, strict=True):
            set_weight(linear_spec, f"{name}.{linear_name}")

    rotary_options = {"rotary_dim": 0, "rotary_interleave": False}  # 0 rotates all dimensions of a head
    encoder = specs.TransformerEncoderSpec(config.encoder_layers, config.heads, **rotary_options)
    decoder = specs.TransformerDecoderSpec(config.decoder_layers, config.heads, **rotary_options)
    for stack_name, stack in (("encoder", encoder), ("decoder", decoder)):
        set_layer_norm(stack.layer_norm, f"{stack_name}_norm")
        for index, layer in enumerate(stack.layer):
            name = f"{stack_name}.{index}"
            set_sublayer(layer.self_attention, f"{name}.attention", layer.self_attention.linear, ("qkv", "out"))
            set_sublayer(layer.ffn, f"{name}.feed_forward", [layer.ffn.linear_0, layer.ffn.linear_1], ("up", "out"))
            if stack is decoder:
                set_sublayer(layer.attention, f"{name}.cross", layer.attention.linear, ("q", "kv", "out"))
    for tied_spec in (encoder.embeddings[0], decoder.embeddings, decoder.projection):
        set_weight(tied_spec, "embedding")
    # CTranslate2's encoder adds absolute position encodings even with rotary ones, so they are set to zero.
    encoder.position_encodings.encodings = np.zeros((MAX_SENTENCE_TOKENS + 1, config.width), np.float32)

    spec = specs.TransformerSpec(encoder, decoder)
    spec.config.layer_norm_epsilon = model.transformer.encoder_norm.eps
    spec.config.add_source_eos = True
    spec.register_source_vocabulary(vocabulary.tokens)
    spec.register_target_vocabulary(vocabulary.tokens)
    spec.validate()
    spec.optimize()
    spec.save(str(output_directory))
