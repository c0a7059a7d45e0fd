"""Calibration for int8: the range of the activations that enter each matrix product."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from torch import Tensor, nn

from longtail.models.base import TranslationModel

ActivationRanges = dict[str, tuple[float, float]]  # (min, max) by module name; each range includes 0


@contextmanager
def record_activation_ranges(model: TranslationModel) -> Iterator[ActivationRanges]:
    """Yield a dict that every forward pass of `model` inside the block updates."""
    ranges: ActivationRanges = {}

    def record_range(name: str, module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        activations = inputs[0] if isinstance(module, nn.Linear) else output
        low, high = map(float, activations.aminmax())
        previous = ranges.get(name, (0.0, 0.0))
        ranges[name] = min(low, previous[0]), max(high, previous[1])

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if isinstance(module, nn.Linear) or module is model.transformer.decoder_norm:  # the output layer's input
                hooks.enter_context(module.register_forward_hook(partial(record_range, name)))
        yield ranges
