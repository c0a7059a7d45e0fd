"""The optimizer: fp32 master weights, updated from the gradients of a compute copy that may be in bf16."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from longtail.models.base import TranslationModel
from longtail.models.hardware import Hardware
from longtail.training.adam import AdamW
from longtail.training.muon import Muon
from longtail.training.settings import TrainingSettings

_ADAM_RATE_FACTOR = 2.0  # beside Muon, AdamW's parameters (mostly the embedding) learn faster at a higher rate


class Optimizer:
    """Muon for the matrices inside the layers and AdamW for the rest, or AdamW for all.

    `master_model` holds the fp32 weights. `compute_model` runs the passes, and is the same object in fp32.
    """

    def __init__(self, model: TranslationModel, settings: TrainingSettings, hardware: Hardware) -> None:
        self.master_model = model.to(hardware.device)
        # A whole copy in bf16 is faster than autocast, which converts weights and activations at every layer.
        self.compute_model = model if hardware.dtype == torch.float32 else copy.deepcopy(model).to(hardware.dtype)
        use_muon = settings.optimizer == "muon"
        self._clip_norm = settings.clip_norm
        self._adam_rate_factor = _ADAM_RATE_FACTOR if use_muon else 1.0
        self._parameters: list[Tensor] = list(model.parameters())

        layer_parameters = [*model.transformer.encoder.parameters(), *model.transformer.decoder.parameters()]
        muon_matrices = [parameter for parameter in layer_parameters if use_muon and parameter.ndim == 2]
        self._muon = Muon(muon_matrices, settings.weight_decay, hardware.dtype)
        muon_ids = set(map(id, muon_matrices))
        others = {name: parameter for name, parameter in model.named_parameters() if id(parameter) not in muon_ids}
        matrices = {name: parameter for name, parameter in others.items() if parameter.ndim > 1}
        vectors = {name: parameter for name, parameter in others.items() if parameter.ndim <= 1}
        self._adam_groups = [AdamW(matrices, settings.weight_decay), AdamW(vectors, weight_decay=0.0)]

    def accumulate(self, gradients: Sequence[Tensor]) -> None:
        """Add `gradients`, one for each parameter of `compute_model`, to the fp32 gradients of `master_model`."""
        if totals := self._get_gradients():
            torch._foreach_add_(totals, list(gradients))
        else:
            for parameter, gradient in zip(self._parameters, gradients, strict=True):
                parameter.grad = gradient.float().contiguous()

    def step(self, learning_rate: float) -> Tensor:
        """Clip, apply and clear the gradients. Return whether they were finite; if not, nothing has changed.

        That check runs on the device, so the step does not synchronize.
        """
        norm = torch.nn.utils.get_total_norm(self._get_gradients())
        is_finite = norm.isfinite()
        grad_scale = (norm / self._clip_norm).clamp(min=1)
        for adam in self._adam_groups:
            adam.step(learning_rate * self._adam_rate_factor, grad_scale, is_finite)
        self._muon.step(learning_rate, grad_scale, is_finite)
        self._update_compute_model()
        self.master_model.zero_grad()
        return is_finite

    def get_weights(self) -> dict[str, Tensor]:
        """Return the master weights by their keys in `model.safetensors`. They are not copies."""
        return self.master_model.state_dict()

    def state_dict(self) -> dict[str, Tensor]:
        """Return the master weights and all moments by checkpoint key. They are not copies."""
        adam_state = {key: tensor for adam in self._adam_groups for key, tensor in adam.state_dict().items()}
        muon_state = {f"muon.{index}": buffer for index, buffer in enumerate(self._muon.momentum_buffers)}
        return self.get_weights() | adam_state | muon_state

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        """Copy in `tensors`, which may have any subset of the keys of `state_dict`."""
        state = self.state_dict()
        for key, tensor in tensors.items():
            state[key].copy_(tensor)
        self._update_compute_model()

    def _get_gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self._parameters if parameter.grad is not None]

    @torch.no_grad()
    def _update_compute_model(self) -> None:
        if self.compute_model is not self.master_model:
            torch._foreach_copy_(list(self.compute_model.parameters()), self._parameters)
