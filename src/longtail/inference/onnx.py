"""Run an exported non-autoregressive model on ONNX Runtime, with the same search code as under torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from longtail.decoding.arrays import BoolMask, Hypothesis, Ids, Scores
from longtail.decoding.families import DecodingOptions, get_family
from longtail.inference.forking import ProcessLocal
from longtail.inference.model_directory import ModelInfo
from longtail.inference.shortlist import SHORTLIST_FILE, LexicalShortlist
from longtail.inference.text import Engine
from longtail.process import scope_environment_variable

# By default ONNX Runtime reports usage to Microsoft and stores an identifier in the home directory. It reads this
# variable when it creates its environment, and the result holds for the lifetime of the process.
with scope_environment_variable("ORT_DISABLE_TELEMETRY", default="1"):
    import onnxruntime

    onnxruntime.get_ep_devices()  # creates the environment if the import has not

ONNX_WEIGHTS_FILE = "weights.bin"
_BATCH_TOKENS = 512  # summed over all rows of a batch; small enough to stay in one core's cache
_MIN_MULTITHREADED_WIDTH = 128  # the model width from which several cores are faster on a single batch
_MAX_THREADS_PER_BATCH = 4

Tensors = dict[str, NDArray[Any]]  # by graph input or output name


@dataclass(frozen=True)
class _Graph:
    session: onnxruntime.InferenceSession
    input_names: list[str]
    output_names: list[str]

    @classmethod
    def load(cls, graph: bytes, weights: bytes, thread_count: int) -> _Graph:
        """Takes bytes because ONNX Runtime refuses external weights behind a symbolic link, as in a model cache."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        options.log_severity_level = 3  # errors only
        # The graphs are fused already, and ONNX Runtime's fused sum and layer norm is five times slower than the two.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False  # few batches have the same shape
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_external_initializers_from_files_in_memory([ONNX_WEIGHTS_FILE], [weights], [len(weights)])
        session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        input_names = [node.name for node in session.get_inputs()]
        output_names = [node.name for node in session.get_outputs()]
        return cls(session, input_names, output_names)

    def __call__(self, tensors: Tensors) -> list[NDArray[Any]]:
        inputs = {name: tensors[name] for name in self.input_names}
        outputs: list[NDArray[Any]] = self.session.run(self.output_names, inputs)
        return outputs


class OnnxModel:
    """The methods that the non-autoregressive searches call. An export has only the graphs that its family needs."""

    def __init__(self, directory: Path, info: ModelInfo, thread_count: int) -> None:
        self.canvas_factor = info.fitted.get("canvas_factor")
        graph_paths = [directory / name for name in info.sha256 if name.endswith(".onnx")]
        weights = (directory / ONNX_WEIGHTS_FILE).read_bytes()
        self._graphs = {path.stem: _Graph.load(path.read_bytes(), weights, thread_count) for path in graph_paths}
        self._shortlist = LexicalShortlist.load(directory) if SHORTLIST_FILE in info.sha256 else None

    def encode(self, source: Ids) -> Tensors:
        """Return the encoder output of `source`, with each sentence's shortlist if the export has one."""
        encoder = self._graphs["encode"]
        encoder_output: Tensors = {"source": source}
        encoder_output.update(zip(encoder.output_names, encoder(encoder_output), strict=True))
        if self._shortlist:
            encoder_output["candidates"] = self._shortlist.get_candidates(source)
        return encoder_output

    def select(self, encoder_output: Tensors, indices: Ids) -> Tensors:
        """Return the rows `indices` of `encoder_output`."""
        return {name: tensor[indices] for name, tensor in encoder_output.items()}

    def predict(self, encoder_output: Tensors, target: Ids, position_mask: BoolMask, count: int) -> tuple[Ids, Scores]:
        """Return the `count` best tokens and their log-probabilities at each position of `position_mask`."""
        positions = position_mask.ravel().nonzero()[0]
        (log_probs,) = self._graphs["predict"](encoder_output | {"target": target, "places": positions})
        rows = np.arange(len(positions))
        token_ids = np.empty((count, len(positions)), np.int64)
        scores = np.empty((count, len(positions)), np.float32)
        for rank in range(count):  # NumPy's argmax is five times faster than ONNX Runtime's
            best = log_probs.argmax(1, out=token_ids[rank])
            scores[rank] = log_probs[rows, best]
            log_probs[rows, best] = -np.inf
        if self._shortlist:  # so far the ids are indices into each sentence's candidates
            positions_per_sentence = target.size // len(encoder_output["source"])
            token_ids = encoder_output["candidates"][positions // positions_per_sentence, token_ids]
        return token_ids.T, scores.T

    def predict_lengths(self, encoder_output: Tensors) -> Scores:
        """Return the scores of Mask-Predict's length classes for each sentence of `encoder_output`."""
        return self._graphs["lengths"](encoder_output)[0]

    def predict_edits(self, encoder_output: Tensors, target: Ids) -> tuple[Scores, Scores]:
        """Return Levenshtein's deletion scores and insertion-count scores for `target`."""
        deletions, insertions = self._graphs["edits"](encoder_output | {"target": target})
        return deletions, insertions


def load_onnx_engine(directory: Path, info: ModelInfo, options: DecodingOptions, thread_count: int) -> Engine:
    """Return an engine with `options` for the export in `directory` that runs a batch on each of `thread_count` cores.

    That is faster than several cores on one batch, which a wide model uses only when there is a single batch.
    """
    family = get_family(info.family)
    load_model = partial(OnnxModel, directory.absolute(), info)
    get_single_threaded_model = cache(partial(load_model, 1))  # it has no thread pool, so it survives a fork
    multithreaded_model = ProcessLocal(partial(load_model, min(thread_count, _MAX_THREADS_PER_BATCH)))
    use_multithreading = info.shape["width"] >= _MIN_MULTITHREADED_WIDTH and thread_count > 1

    def create_engine(options: DecodingOptions) -> Engine:
        def search(get_model: Callable[[], OnnxModel], source: Ids, max_lengths: Ids) -> list[Hypothesis]:
            return family.search(get_model(), source, max_lengths, options)

        return Engine(
            search=partial(search, get_single_threaded_model),
            batch_tokens=_BATCH_TOKENS // options.rows_per_sentence,
            worker_count=thread_count,
            search_single_batch=partial(search, multithreaded_model.get) if use_multithreading else None,
            with_options=create_engine,
        )

    return create_engine(options)
