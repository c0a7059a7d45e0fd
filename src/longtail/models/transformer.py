"""The Transformer under every family: pre-norm, no biases, rotary positions, one embedding for both sides and output.

Shapes: B sentences, S source and T target positions, D width, H heads. A decoder may hold several rows (beams or
candidate lengths) for each sentence, adjacent to each other; they share its encoder output.
The attribute names of the modules are the keys of `model.safetensors`.
"""

import math
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from longtail.models.dropout import apply_dropout
from longtail.models.presets import TransformerConfig
from longtail.text.vocabulary import PAD

KeysValues = tuple[Tensor, Tensor]  # each [B, H, positions, D / H]
Rotation = tuple[Tensor, Tensor]  # cosines and signed sines, each [positions, 1, D / H]
SourceContext = tuple[KeysValues, Tensor]  # one layer's cross-attention keys and values, and the source mask
VOCABULARY_BLOCK_SIZE = 64  # the embedding is padded to a multiple of this many rows
SOFT_COPY_SHARPNESS = 2.0


@dataclass(frozen=True)
class EncoderOutput:
    """The encoded source, projected once for every decoder layer."""

    states: Tensor  # [B, S, D]
    mask: Tensor  # [B, 1, 1, S], false at padding
    layers: list[KeysValues]

    def select(self, sentence_indices: Tensor) -> EncoderOutput:
        """Return the rows at `sentence_indices`."""
        layers = [(keys[sentence_indices], values[sentence_indices]) for keys, values in self.layers]
        return EncoderOutput(self.states[sentence_indices], self.mask[sentence_indices], layers)


def compute_angles(positions: Tensor, width: int) -> Tensor:
    """Return [..., width / 2]: the angles of rotary and sinusoidal embeddings at `positions`."""
    frequencies = 10_000.0 ** (torch.arange(0, width, 2, device=positions.device) / -width)
    return positions[..., None] * frequencies


def compute_sinusoids(positions: Tensor, width: int) -> Tensor:
    """Return [..., width]: the sinusoidal embeddings of `positions`."""
    angles = compute_angles(positions, width)
    return torch.cat([angles.sin(), angles.cos()], -1)


def create_padding_mask(token_ids: Tensor) -> Tensor:
    """Return the attention mask [B, 1, 1, S] of `token_ids`, which is false at padding."""
    return (token_ids != PAD)[:, None, None, :]


def soft_copy(target: Tensor, encoder_output: EncoderOutput, boundary_width: int) -> Tensor:
    """Return [B, T, D]: for each position of `target`, a weighted mean of the encoder states at its relative position.

    This is soft copy (Wei et al. 2019). Under rotary positions, the masks of a row would otherwise be identical inputs.
    `boundary_width` is 1 if the rows of `target` have BOS and EOS, and 0 otherwise.
    """
    source_mask = encoder_output.mask[:, 0]  # [B, 1, S]
    sentence_count, device = len(source_mask), target.device
    lengths = ((target != PAD).sum(1) - 2 * boundary_width).clamp(min=1).view(sentence_count, -1, 1)
    length_ratio = (source_mask.sum(2, keepdim=True) - boundary_width) / lengths
    centres = (
        torch.arange(target.shape[1], device=device) + (0.5 - boundary_width)
    ) * length_ratio - 0.5  # [B, rows, T]
    distances = (centres.view(sentence_count, -1, 1) - torch.arange(source_mask.shape[2], device=device)).abs()
    weights = (-SOFT_COPY_SHARPNESS * distances).masked_fill(~source_mask, -torch.inf).softmax(-1)
    return (weights.to(encoder_output.states.dtype) @ encoder_output.states).view(*target.shape, -1)


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    """Return [B, queries, D] from heads [B, H, positions, D / H]. Without a `mask`, attention is causal."""
    length = q.shape[2]
    if length == 1:
        context = F.scaled_dot_product_attention(q, k, v, mask)
    elif not q.is_cpu:
        context = F.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
    else:  # at sentence lengths, the fused CPU kernel is slower on two threads than on one
        mask = torch.ones(length, length, dtype=torch.bool).tril() if mask is None else mask
        context = _compute_attention_weights(q, k, mask) @ v
    return context.transpose(1, 2).flatten(2)


def _compute_attention_weights(q: Tensor, k: Tensor, mask: Tensor) -> Tensor:
    bias = torch.where(mask, 0.0, -torch.inf).to(q.dtype)
    return torch.add(bias, q @ k.contiguous().mT, alpha=q.shape[-1] ** -0.5).softmax(-1)


def _rotate(x: Tensor, rotation: Rotation) -> Tensor:
    cos, sin = rotation
    return torch.addcmul(x * cos, x.roll(x.shape[-1] // 2, -1), sin)


class SelfAttention(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.LayerNorm(config.width, bias=False)
        self.qkv = nn.Linear(config.width, 3 * config.width, bias=False)
        self.out = nn.Linear(config.width, config.width, bias=False)

    def forward(
        self, x: Tensor, rotation: Rotation, mask: Tensor | None, kv_cache: KeysValues | None
    ) -> tuple[Tensor, KeysValues]:
        """Without a mask, attention is causal. With a `kv_cache`, `x` is the one position that follows it."""
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).unbind(2)
        q, k, v = _rotate(q, rotation).transpose(1, 2), _rotate(k, rotation).transpose(1, 2), v.transpose(1, 2)
        if kv_cache is not None:
            k, v = torch.cat([kv_cache[0], k], 2), torch.cat([kv_cache[1], v], 2)
        return self.out(_attend(q, k, v, mask)), (k, v)


class CrossAttention(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.LayerNorm(config.width, bias=False)
        self.q = nn.Linear(config.width, config.width, bias=False)
        self.kv = nn.Linear(config.width, 2 * config.width, bias=False)
        self.out = nn.Linear(config.width, config.width, bias=False)

    def project(self, states: Tensor) -> KeysValues:
        """Return the keys and values of the encoder `states`."""
        k, v = self.kv(states).unflatten(-1, (2, self.heads, -1)).unbind(2)
        return k.transpose(1, 2).contiguous(), v.transpose(1, 2).contiguous()

    def forward(self, x: Tensor, source: KeysValues, mask: Tensor) -> Tensor:
        out: Tensor = self.out(_attend(self._compute_queries(x, len(mask)), *source, mask).reshape(x.shape))
        return out

    def compute_weights(self, x: Tensor, source: KeysValues, mask: Tensor) -> Tensor:
        """Return the attention weights [B, H, T, S] of `forward`."""
        return _compute_attention_weights(self._compute_queries(x, len(mask)), source[0], mask)

    def _compute_queries(self, x: Tensor, sentence_count: int) -> Tensor:
        # A sentence's rows are concatenated into one query sequence, so its keys and values are never copied.
        q: Tensor = self.q(self.norm(x))
        return q.view(sentence_count, -1, self.heads, x.shape[-1] // self.heads).transpose(1, 2)


class FeedForward(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width, bias=False)
        self.up = nn.Linear(config.width, config.feed_forward, bias=False)
        self.out = nn.Linear(config.feed_forward, config.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.out(self.up(self.norm(x).flatten(0, 1)).relu_())
        return out.view(x.shape)


class EncoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.attention, self.feed_forward = SelfAttention(config), FeedForward(config)

    def forward(self, x: Tensor, rotation: Rotation, mask: Tensor, dropout_rate: float) -> Tensor:
        x = apply_dropout(self.attention(x, rotation, mask, None)[0], dropout_rate, x)
        return apply_dropout(self.feed_forward(x), dropout_rate, x)


class DecoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.attention, self.cross, self.feed_forward = (
            SelfAttention(config),
            CrossAttention(config),
            FeedForward(config),
        )

    def forward(
        self,
        x: Tensor,
        rotation: Rotation,
        mask: Tensor | None,
        kv_cache: KeysValues | None,
        source: SourceContext,
        dropout_rate: float,
    ) -> tuple[Tensor, KeysValues]:
        attended, new_cache = self.attention(x, rotation, mask, kv_cache)
        x = apply_dropout(attended, dropout_rate, x)
        x = apply_dropout(self.cross(x, *source), dropout_rate, x)
        return apply_dropout(self.feed_forward(x), dropout_rate, x), new_cache


class Transformer(nn.Module):
    def __init__(self, config: TransformerConfig, vocabulary_size: int, dropout_rate: float) -> None:
        super().__init__()
        self.config, self.dropout_rate = config, dropout_rate
        padded_size = math.ceil(vocabulary_size / VOCABULARY_BLOCK_SIZE) * VOCABULARY_BLOCK_SIZE
        self.embedding = nn.Parameter(torch.empty(padded_size, config.width))
        self.encoder = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.decoder = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        self.encoder_norm = nn.LayerNorm(config.width, bias=False)
        self.decoder_norm = nn.LayerNorm(config.width, bias=False)
        nn.init.normal_(self.embedding, std=config.width**-0.5)

    @property
    def _active_dropout_rate(self) -> float:
        return self.dropout_rate if self.training else 0.0

    def compile_layers(self, backend: str = "inductor") -> None:
        """Compile each layer with `backend` and dynamic shapes. All layers of a stack share one compiled graph."""
        torch.compiler.reset()  # earlier models would exhaust torch's recompilation limit
        for layer in (*self.encoder, *self.decoder):
            layer.compile(dynamic=True, backend=backend)

    def embed(self, token_ids: Tensor) -> Tensor:
        """Return the scaled embeddings of `token_ids`."""
        return F.embedding(token_ids, self.embedding) * math.sqrt(self.config.width)

    def encode(self, source: Tensor) -> EncoderOutput:
        """Return the encoder output for the padded token ids `source` [B, S]."""
        x = apply_dropout(self.embed(source), self._active_dropout_rate)
        mask = create_padding_mask(source)
        rotation = self._compute_rotation(x, 0)
        for layer in self.encoder:
            x = layer(x, rotation, mask, self._active_dropout_rate)
        x = self.encoder_norm(x)
        return EncoderOutput(x, mask, [cast(DecoderLayer, layer).cross.project(x) for layer in self.decoder])

    def decode(
        self, x: Tensor, encoder_output: EncoderOutput, mask: Tensor | None, kv_cache: list[KeysValues] | None = None
    ) -> tuple[Tensor, list[KeysValues]]:
        """Return the final states for the embeddings `x` (causal without a `mask`), and the extended `kv_cache`."""
        x = apply_dropout(x, self._active_dropout_rate)
        rotation = self._compute_rotation(x, kv_cache[0][0].shape[2] if kv_cache else 0)
        new_cache = []
        for index, layer in enumerate(self.decoder):
            source = encoder_output.layers[index], encoder_output.mask
            x, layer_cache = layer(
                x, rotation, mask, kv_cache[index] if kv_cache else None, source, self._active_dropout_rate
            )
            new_cache.append(layer_cache)
        return self.decoder_norm(x), new_cache

    def decode_bidirectional(self, target: Tensor, extra_embeddings: Tensor, encoder_output: EncoderOutput) -> Tensor:
        """Return the final states without a causal mask, with `extra_embeddings` added to the embedded `target`."""
        return self.decode(self.embed(target) + extra_embeddings, encoder_output, create_padding_mask(target))[0]

    def _compute_rotation(self, x: Tensor, start: int) -> Rotation:
        positions = torch.arange(start, start + x.shape[1], device=x.device)
        angles = compute_angles(positions, self.config.width // self.config.heads)[:, None]
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        return torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)
