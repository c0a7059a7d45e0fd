"""Symmetric per-row int8 quantization of weights."""

import numpy as np
from numpy.typing import NDArray

# Without VNNI, a CPU sums two uint8 * int8 products in 16 bits, which overflows with 8-bit weights. An export is
# verified on one machine and run on others, so matrix products always use 7 bits.
MATMUL_MAX_LEVEL, EMBEDDING_MAX_LEVEL = 64, 127


def quantize_rows(matrix: NDArray[np.float32], max_level: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return `matrix` as integers from `-max_level` to `max_level`, and the scale of each row."""
    scales = np.divide(np.maximum(abs(matrix).max(1), 1e-12), max_level, dtype=np.float32)
    return (matrix / scales[:, None]).round().astype(np.int8), scales
