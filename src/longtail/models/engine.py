"""Build and load torch models, and run their search."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import torch
from safetensors.torch import load_file

from longtail.decoding.arrays import Hypothesis, Ids
from longtail.decoding.families import DecodingOptions, get_family
from longtail.errors import InputError, LongtailError
from longtail.inference.model_directory import MODEL_MANIFEST, WEIGHTS_FILE, ModelInfo, load_processor, require_weights
from longtail.inference.out_of_memory import bisect_on_out_of_memory
from longtail.inference.text import Engine, TextTranslator
from longtail.models.base import TranslationModel
from longtail.models.cuda_graphs import CudaGraphCache
from longtail.models.hardware import Hardware, scope_torch_settings
from longtail.models.non_autoregressive import NonAutoregressiveModel
from longtail.models.presets import TransformerConfig
from longtail.storage.schema import from_dict
from longtail.text.vocabulary import Vocabulary

_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 8192, 131_072  # summed over a batch's beams or candidates


def build_model(
    family: str, config: TransformerConfig, vocabulary_size: int, dropout: float, seed: int, **hyperparameters: Any
) -> TranslationModel:
    """Return a model of `family`, randomly initialized from `seed`. torch's global generator is left unchanged.

    `hyperparameters` are the result of the model class's `fit_hyperparameters`.
    """
    model_class: type[TranslationModel] = get_family(family).load_model_class()
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        return model_class(config, vocabulary_size, dropout, **hyperparameters)


def create_torch_engine(model: TranslationModel, family: str, options: DecodingOptions) -> Engine:
    """Return an engine that runs the search of `family` on `model` with the decoding `options`."""
    search_network = get_family(family).search
    cuda_graph_lock = Lock()  # a CUDA graph has one set of buffers

    @torch.inference_mode()
    @scope_torch_settings()
    def search(options: DecodingOptions, source: Ids, max_lengths: Ids) -> list[Hypothesis]:
        def search_rows(rows: Sequence[int]) -> list[Hypothesis]:
            return search_network(model.eval(), source[rows], max_lengths[rows], options)

        with cuda_graph_lock if getattr(model, "cuda_graphs", None) else nullcontext():
            try:
                return bisect_on_out_of_memory(search_rows, list(range(len(source))))
            except torch.OutOfMemoryError:
                raise LongtailError("CUDA out of memory with a batch of 1 sentence; use --device cpu") from None

    def create_engine(options: DecodingOptions) -> Engine:
        batch_tokens = _CPU_BATCH_TOKENS if model.device.type == "cpu" else _GPU_BATCH_TOKENS
        return Engine(partial(search, options), batch_tokens // options.rows_per_sentence, with_options=create_engine)

    return create_engine(options)


def load_model(model_directory: Path, info: ModelInfo, vocabulary_size: int, hardware: Hardware) -> TranslationModel:
    """Return the model in `model_directory`, whose manifest is `info`, on the device and in the dtype of `hardware`."""
    require_weights(model_directory, info)
    get_family(info.family).load_model_class()  # a missing plugin must not be reported as damaged weights
    weights_path = model_directory / WEIGHTS_FILE
    try:
        config = from_dict(TransformerConfig, info.shape)
        model = build_model(info.family, config, vocabulary_size, dropout=0.0, seed=0, **info.fitted)
        model.load_state_dict(load_file(weights_path))
    except Exception as error:  # the errors of torch and safetensors have no narrower common base class
        raise InputError(f"{weights_path} does not hold the weights that {MODEL_MANIFEST} describes") from error
    return model.to(hardware.device, hardware.dtype)


def load_translator(
    model_directory: Path, info: ModelInfo, options: DecodingOptions, hardware: Hardware
) -> TextTranslator:
    """Return a translator that runs the model in `model_directory` on torch, with the decoding `options`."""
    vocabulary = Vocabulary.load(model_directory)
    model = load_model(model_directory, info, len(vocabulary), hardware)
    if hardware.is_gpu and isinstance(model, NonAutoregressiveModel):
        model.cuda_graphs = CudaGraphCache(hardware.device)
    engine = create_torch_engine(model, info.family, options)
    return TextTranslator(engine, vocabulary, info.length_ratio, load_processor(model_directory, info))
