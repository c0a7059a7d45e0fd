"""Muon (Jordan et al. 2024), with all matrices of one shape orthogonalised together."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

MOMENTUM = 0.9
_NEWTON_SCHULZ_STEPS = 3
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Return `matrices` [n, rows, columns], rows <= columns, with singular values near 1 (Newton-Schulz)."""
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-20)
    gram = x @ x.mT
    # Scaling each row by its Gram row sum keeps every singular value under 1, and far nearer to it than dividing by
    # the norm does (Boissin et al. 2025). That saves iterations.
    scale = gram.abs().sum(2, keepdim=True).clamp(min=1e-12).rsqrt()
    x, gram = x * scale, gram * scale * scale.mT
    for iteration in range(_NEWTON_SCHULZ_STEPS):
        if iteration:
            gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon:
    """Updates have the RMS of AdamW's (Liu et al. 2025), so both use the same learning rate and weight decay."""

    def __init__(self, matrices: Sequence[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        self._weight_decay, self._dtype = weight_decay, dtype
        groups = defaultdict(list)
        for matrix in matrices:
            groups[_as_wide_matrix(matrix).shape].append(matrix)
        self._groups = list(groups.values())
        self.momentum_buffers = [group[0].new_zeros(len(group), *shape) for shape, group in groups.items()]

    @torch.no_grad()
    def step(self, learning_rate: float, grad_scale: Tensor, is_finite: Tensor) -> None:
        """Apply the gradients divided by `grad_scale`. If `is_finite` is false, nothing changes."""
        for group, momentum in zip(self._groups, self.momentum_buffers, strict=True):
            grads = torch.stack([_as_wide_matrix(matrix.grad) for matrix in group if matrix.grad is not None])
            grads.div_(grad_scale).nan_to_num_(0, 0, 0)
            momentum.lerp_(grads, is_finite * (1 - MOMENTUM))
            nesterov_grads = grads.lerp_(momentum, MOMENTUM)
            updates = orthogonalise(nesterov_grads.to(self._dtype)).float()
            updates *= is_finite * (-learning_rate * 0.2 * momentum.shape[2] ** 0.5)
            torch._foreach_mul_(group, 1 - is_finite * (learning_rate * self._weight_decay))
            torch._foreach_add_([_as_wide_matrix(matrix) for matrix in group], updates.unbind())


def _as_wide_matrix(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
