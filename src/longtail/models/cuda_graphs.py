"""CUDA graphs for single sentences, whose kernels take longer to launch than to run."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from longtail.decoding.arrays import Ids
from longtail.text.vocabulary import PAD

LENGTH_MULTIPLE = 16
MAX_SOURCE_LENGTH = 128  # for longer sources, the launch overhead is negligible

Function = Callable[[Tensor], Any]
CapturedGraph = tuple[Any, Callable[[], None]]  # the static output, and a function that recomputes it in place


def capture_graph(function: Function, static_input: Tensor) -> CapturedGraph:
    """Capture `function(static_input)` as a CUDA graph, and return its output and its replay function."""
    with torch.cuda.device(static_input.device):
        side_stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):  # warm-up: the libraries' lazy initialization must not be captured
            function(static_input)
        torch.cuda.current_stream().wait_stream(side_stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side_stream, capture_error_mode="thread_local"):
            output = function(static_input)
    return output, graph.replay


class CudaGraphCache:
    """Pads inputs to a few shapes and captures each once. An output is valid until its graph is replayed."""

    def __init__(
        self, device: torch.device, capture: Callable[[Function, Tensor], CapturedGraph] = capture_graph
    ) -> None:
        self._device, self._capture = device, capture
        self._graphs: dict[Hashable, tuple[Tensor, Any, Callable[[], None]]] = {}

    def run(self, key: Hashable, function: Function, token_ids: Ids) -> Any:
        """Return `function` of the padded `token_ids`. `key` identifies the function and all its other inputs."""
        padding = -token_ids.shape[1] % LENGTH_MULTIPLE
        padded = torch.from_numpy(np.pad(token_ids, ((0, 0), (0, padding)), constant_values=PAD))
        key = key, padded.shape
        if key not in self._graphs:
            static_input = padded.to(self._device)
            self._graphs[key] = static_input, *self._capture(function, static_input)
        static_input, output, replay = self._graphs[key]
        static_input.copy_(padded)
        replay()
        return output

    def is_static_output(self, value: Any) -> bool:
        """Return whether `value` is a graph's output. Only those have a fixed address that another graph can read."""
        return any(value is output for _, output, _ in self._graphs.values())
