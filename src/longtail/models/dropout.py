"""Dropout with precomputed masks. On a CPU, drawing random numbers costs as much as the layer that they mask."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_OFFSET_COUNT, _ROW_STRIDE = 1 << 18, 1031
_dropout_state: ContextVar[tuple[np.random.Generator, int]] = ContextVar("dropout_state")


@contextmanager
def use_dropout_rng(rng: np.random.Generator, first_row: int) -> Iterator[None]:
    """Draw this thread's CPU dropout masks from `rng`, for a shard that starts at row `first_row` of its batch.

    A row gets the same masks however the batch is sharded.
    """
    token = _dropout_state.set((rng, first_row))
    try:
        yield
    finally:
        _dropout_state.reset(token)


def apply_dropout(x: Tensor, dropout_rate: float, residual: Tensor | None = None) -> Tensor:
    """Return `residual + dropout(x)`. On a CPU, the mask is a strided view at a random offset of a fixed pool."""
    if dropout_rate and x.is_cpu:
        rng, first_row = _dropout_state.get()
        required_size = _OFFSET_COUNT + (first_row + len(x)) * _ROW_STRIDE + x[0].numel()
        offset = int(rng.integers(_OFFSET_COUNT)) + first_row * _ROW_STRIDE
        pool = _get_mask_pool(dropout_rate, x.dtype, 1 << required_size.bit_length())
        mask = pool.as_strided(x.shape, (_ROW_STRIDE, x.shape[2], 1), offset)
        return x * mask if residual is None else torch.addcmul(residual, x, mask)
    if dropout_rate:
        x = F.dropout(x, dropout_rate)
    return x if residual is None else residual + x


@lru_cache(maxsize=8)
def _get_mask_pool(dropout_rate: float, dtype: torch.dtype, size: int) -> Tensor:
    """Return `size` scaled mask values. A smaller pool is a prefix of a larger one."""
    samples = torch.from_numpy(np.random.default_rng(0).random(size, np.float32))
    return ((samples >= dropout_rate) / (1 - dropout_rate)).to(dtype)
