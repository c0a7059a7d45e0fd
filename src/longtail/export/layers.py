"""`models.transformer` as ONNX nodes.

Built by hand, a graph takes milliseconds to make where tracing takes many seconds, and it uses ONNX Runtime's fused
attention and integer kernels. Tests compare the outputs of both. Shapes are as in that file.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from onnx import TensorProto

from longtail.export.calibration import ActivationRanges
from longtail.export.graph import Graph, WeightFile
from longtail.export.quantization import EMBEDDING_MAX_LEVEL, MATMUL_MAX_LEVEL, quantize_rows
from longtail.models.base import TranslationModel
from longtail.models.transformer import SOFT_COPY_SHARPNESS, compute_angles
from longtail.text.vocabulary import PAD

_FINAL_NORM = "transformer.decoder_norm"


class TransformerGraph:
    """Builds one graph of `model`, whose initializers go to `weights`. Methods take and return ONNX value names.

    With `ranges`, matrix products run in int8. `max_positions` bounds the sequence length.
    """

    def __init__(
        self, model: TranslationModel, weights: WeightFile, ranges: ActivationRanges | None, max_positions: int
    ) -> None:
        self.graph, self.config = Graph(weights), model.transformer.config
        self._arrays = {name: tensor.float().numpy(force=True) for name, tensor in model.state_dict().items()}
        self._logit_mask = model.logit_mask.float().numpy(force=True)
        self._ranges, self._max_positions = ranges, max_positions

    @property
    def source(self) -> str:
        return self.graph.add_input("source", np.int64)

    @property
    def target(self) -> str:
        return self.graph.add_input("target", np.int64)

    @property
    def states(self) -> str:
        return self.graph.add_input("states", np.float32)

    def encode(self) -> dict[str, str]:
        """Return the encoder's outputs by name. The other graphs take them as inputs."""
        x = self._embed(self.source)
        for index in range(self.config.encoder_layers):
            x = self._self_attention(f"transformer.encoder.{index}.attention", x, self.source)
            x = self._feed_forward(f"transformer.encoder.{index}.feed_forward", x)
        outputs = {"states": self._apply_norm("transformer.encoder_norm", x)}
        for index in range(self.config.decoder_layers):
            projected = self._apply_linear(f"transformer.decoder.{index}.cross.kv", outputs["states"], 2)
            outputs[f"keys.{index}"], outputs[f"values.{index}"] = projected
        return outputs

    def decode_bidirectional(self, extra_embeddings: str) -> str:
        """Return the final decoder states, with `extra_embeddings` added to the embedded `target`."""
        g = self.graph
        x = g("Add", self._embed(self.target), extra_embeddings)
        for index in range(self.config.decoder_layers):
            name = f"transformer.decoder.{index}"
            x = self._self_attention(f"{name}.attention", x, self.target)
            (q,) = self._apply_linear(f"{name}.cross.q", self._apply_norm(f"{name}.cross.norm", x))
            keys, values = (g.add_input(f"{part}.{index}", np.float32) for part in ("keys", "values"))
            context = self._attend(
                self._group_by_sentence(q), keys, values, self.source, self._group_by_sentence(self.target, 0)
            )
            x = g("Add", x, *self._apply_linear(f"{name}.cross.out", self._split_into_rows(context)))
            x = self._feed_forward(f"{name}.feed_forward", x)
        return self._apply_norm(_FINAL_NORM, x)

    def soft_copy(self, boundary_width: int) -> str:
        """Return `models.transformer.soft_copy` for the inputs `target` and `states`."""
        g = self.graph
        lengths = g("Max", g("Sub", self.count_tokens(self.target), 2.0 * boundary_width), 1.0)
        length_ratio = g(
            "Div", g("Sub", self.count_tokens(self.source), 1.0 * boundary_width), self._group_by_sentence(lengths, 0)
        )
        centres = g(
            "Mul", g("Add", self._get_positions(self.target), 0.5 - boundary_width), g("Unsqueeze", length_ratio, [2])
        )
        distances = g("Sub", g("Reshape", centres, [0, -1, 1]), g("Add", self._get_positions(self.source), 0.5))
        bias = g("Unsqueeze", self._create_attention_bias(self.source), [1])
        weights = g("Softmax", g("Sub", bias, g("Mul", g("Abs", distances), SOFT_COPY_SHARPNESS)))
        return self._split_into_rows(g("MatMul", weights, self.states))

    def compute_sinusoids(self, positions: str) -> str:
        """Return the sinusoidal embeddings of `positions` [rows, 1]."""
        frequencies = compute_angles(torch.tensor(1), self.config.width).numpy()
        angles = self.graph("Mul", positions, self.graph.add_weight("rates", frequencies))
        return self.graph("Concat", self.graph("Sin", angles), self.graph("Cos", angles), axis=-1)

    def create_token_mask(self, token_ids: str) -> str:
        """Return 1.0 at each of `token_ids`, and 0.0 at padding."""
        return self.graph("Cast", self.graph("Greater", token_ids, PAD), to=TensorProto.FLOAT)

    def count_tokens(self, token_ids: str) -> str:
        """Return [rows, 1]: the length of each row of `token_ids`, without padding."""
        return self.graph("ReduceSum", self.create_token_mask(token_ids), [1])

    def apply_head(self, name: str, x: str) -> str:
        """Return the linear head `name` applied to `x`. Heads are small, and stay in fp32."""
        return self.graph("MatMul", x, self.graph.add_weight(name, self._arrays[f"{name}.weight"].T))

    def compute_log_probs(self, states: str, use_shortlist: bool) -> str:
        """Return [N, tokens] for `states` at the flat input "places"; with `use_shortlist`, over "candidates"."""
        g, embedding = self.graph, self._arrays["transformer.embedding"]
        positions, bias = g.add_input("places", np.int64), g.add_weight("never_written", self._logit_mask)
        if use_shortlist:
            candidates = g.add_input("candidates", np.int64)
            logits = g(
                "com.microsoft.FusedMatMul",
                self._group_by_sentence(states),
                self._gather_embeddings(candidates),
                transB=1,
            )
            columns = g("Unsqueeze", candidates, [1])
            logits = g("Add", g("Mul", logits, self._gather_embedding_scales(columns)), g("Gather", bias, columns))
            return g("LogSoftmax", g("Gather", g("Flatten", logits, axis=2), positions))
        selected = g("Gather", g("Flatten", states, axis=2), positions)
        if self._ranges is None:
            return g("LogSoftmax", g("Gemm", selected, g.add_weight("embedding", embedding), bias, transB=1))
        return g("LogSoftmax", g("Add", self._matmul("output", embedding, selected, _FINAL_NORM), bias))

    def _embed(self, token_ids: str) -> str:
        g = self.graph
        scales = g("Mul", self._gather_embedding_scales(g("Unsqueeze", token_ids, [2])), math.sqrt(self.config.width))
        return g("Mul", self._gather_embeddings(token_ids), scales)

    def _gather_embeddings(self, token_ids: str) -> str:
        """Return the embeddings of `token_ids`, before multiplication by their quantization scales."""
        g = self.graph
        return g("Cast", g("Gather", g.add_weight("embedding", self._embedding[0]), token_ids), to=TensorProto.FLOAT)

    def _gather_embedding_scales(self, token_ids: str) -> str:
        return self.graph("Gather", self.graph.add_weight("embedding.scales", self._embedding[1]), token_ids)

    @cached_property
    def _embedding(self) -> tuple[NDArray[Any], NDArray[np.float32]]:
        rows = self._arrays["transformer.embedding"]
        return (
            (rows, np.ones(len(rows), np.float32)) if self._ranges is None else quantize_rows(rows, EMBEDDING_MAX_LEVEL)
        )

    def _self_attention(self, name: str, x: str, token_ids: str) -> str:
        q, k, v = self._apply_linear(f"{name}.qkv", self._apply_norm(f"{name}.norm", x), 3)
        context = self._attend(self._rotate(q), self._rotate(k), v, token_ids, token_ids)
        return self.graph("Add", x, *self._apply_linear(f"{name}.out", context))

    def _attend(self, q: str, k: str, v: str, key_tokens: str, query_tokens: str) -> str:
        g, heads = self.graph, self.config.heads
        size = g("Concat", [1, 1], g("Shape", query_tokens, start=1), [1], axis=0)
        bias = g("Expand", g("Unsqueeze", self._create_attention_bias(key_tokens), [1, 2]), size)
        return g("Attention", q, k, v, bias, q_num_heads=heads, kv_num_heads=heads)

    def _rotate(self, x: str) -> str:
        angles = compute_angles(torch.arange(self._max_positions), self.config.width // self.config.heads)
        cos, sin = (
            self.graph.add_weight("cos", angles.cos().numpy()),
            self.graph.add_weight("sin", angles.sin().numpy()),
        )
        return self.graph("com.microsoft.RotaryEmbedding", x, [0], cos, sin)

    def _feed_forward(self, name: str, x: str) -> str:
        g, normed, up, out = self.graph, self._apply_norm(f"{name}.norm", x), f"{name}.up", f"{name}.out"
        if self._ranges is None:
            return g("Add", x, *self._apply_linear(out, g("Relu", *self._apply_linear(up, normed))))
        # Quantizing to a range that starts at 0 also applies the ReLU.
        matrix, scales = self._quantize_weight(up, self._arrays[f"{up}.weight"])
        zeros = g.add_weight("zeros", np.zeros(self.config.feed_forward, np.int8))
        hidden = g(
            "QLinearMatMul",
            *self._quantize_activation(normed, up),
            matrix,
            scales,
            zeros,
            *self._get_quantization_parameters(out),
        )
        return g(
            "Add",
            x,
            self._matmul_int8(out, self._arrays[f"{out}.weight"], hidden, *self._get_quantization_parameters(out)),
        )

    def _apply_norm(self, name: str, x: str) -> str:
        return self.graph("LayerNormalization", x, self.graph.add_weight(name, self._arrays[f"{name}.weight"]))

    def _apply_linear(self, name: str, x: str, split_count: int = 1) -> list[str]:
        """Return `split_count` outputs. Splitting a fused matrix here avoids copying slices of its output."""
        matrices = np.split(self._arrays[f"{name}.weight"], split_count)
        return [self._matmul(f"{name}.{part}", matrix, x, name) for part, matrix in enumerate(matrices)]

    def _matmul(self, name: str, matrix: NDArray[np.float32], x: str, range_name: str) -> str:
        if self._ranges is None:
            return self.graph("MatMul", x, self.graph.add_weight(name, matrix.T))
        return self._matmul_int8(name, matrix, *self._quantize_activation(x, range_name))

    def _matmul_int8(self, name: str, matrix: NDArray[np.float32], x: str, scale: Any, zero_point: Any) -> str:
        levels, scales = self._quantize_weight(name, matrix)
        return self.graph("com.microsoft.MatMulIntegerToFloat", x, levels, scale, scales, zero_point)

    def _quantize_weight(self, name: str, matrix: NDArray[np.float32]) -> tuple[str, str]:
        levels, scales = quantize_rows(matrix, MATMUL_MAX_LEVEL)
        return self.graph.add_weight(name, levels.T), self.graph.add_weight(f"{name}.scales", scales)

    def _quantize_activation(self, x: str, range_name: str) -> tuple[str, np.float32, np.uint8]:
        return self.graph(
            "QuantizeLinear", x, *self._get_quantization_parameters(range_name)
        ), *self._get_quantization_parameters(range_name)

    def _get_quantization_parameters(self, range_name: str) -> tuple[np.float32, np.uint8]:
        """Return a static scale and zero point. Dynamic ones would make a translation depend on its batch."""
        assert self._ranges is not None
        low, high = self._ranges[range_name]
        scale = max(high - low, 1e-6) / 255
        return np.float32(scale), np.uint8(round(-low / scale))

    def _create_attention_bias(self, token_ids: str) -> str:
        return self.graph("Where", self.graph("Greater", token_ids, PAD), 0.0, -math.inf)

    def _get_positions(self, token_ids: str) -> str:
        positions = self.graph.add_weight("positions", np.arange(self._max_positions, dtype=np.float32))
        return self.graph("Slice", positions, [0], self.graph("Shape", token_ids, start=1))

    def _group_by_sentence(self, x: str, widths: int = 1) -> str:
        """Return `x` with each sentence's rows concatenated into one sequence."""
        g = self.graph
        return g("Reshape", x, g("Concat", g("Shape", self.source, end=1), [-1, *[self.config.width] * widths], axis=0))

    def _split_into_rows(self, x: str) -> str:
        return self.graph("Reshape", x, self.graph("Concat", self.graph("Shape", self.target), [-1], axis=0))
