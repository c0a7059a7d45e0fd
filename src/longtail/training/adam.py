"""AdamW through `torch.optim`'s functional, fused implementation.

The class `torch.optim.AdamW` imports `torch._dynamo`, which costs every training process seconds and over 100 MB.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """Optimizes `parameters`, whose names become the checkpoint keys of their moments."""

    def __init__(self, parameters: Mapping[str, Tensor], weight_decay: float) -> None:
        self._parameters, self._weight_decay = parameters, weight_decay
        self._states = {
            name: {
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
                "step": parameter.new_zeros(()),
            }
            for name, parameter in parameters.items()
        }

    @torch.no_grad()
    def step(self, learning_rate: float, grad_scale: Tensor | None = None, is_finite: Tensor | None = None) -> None:
        """Apply the gradients divided by `grad_scale`. If `is_finite` is false, nothing changes."""
        gradients = {name: parameter.grad for name, parameter in self._parameters.items() if parameter.grad is not None}
        states = [self._states[name] for name in gradients]
        adamw(
            params=[self._parameters[name] for name in gradients],
            grads=list(gradients.values()),
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            fused=True,
            grad_scale=grad_scale,
            found_inf=None if is_finite is None else (~is_finite).float(),
            amsgrad=False,
            beta1=0.9,
            beta2=0.98,
            lr=learning_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )

    def state_dict(self) -> dict[str, Tensor]:
        """Return the moments and step counts by checkpoint key. They are not copies."""
        return {f"adam.{key}.{name}": tensor for name, state in self._states.items() for key, tensor in state.items()}
