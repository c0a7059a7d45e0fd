"""The fastest engine for a teacher, which has to translate a whole corpus."""

import gc
import tempfile
from pathlib import Path

import torch

from longtail.decoding.families import DecodingOptions, get_family
from longtail.errors import LongtailError
from longtail.inference.text import Engine
from longtail.models.base import TranslationModel
from longtail.models.engine import create_torch_engine
from longtail.models.hardware import Hardware
from longtail.progress import logger
from longtail.text.vocabulary import Vocabulary


def create_fastest_engine(
    model: TranslationModel,
    family: str,
    vocabulary: Vocabulary,
    options: DecodingOptions,
    hardware: Hardware,
    exact: bool,
) -> Engine:
    """Return a CTranslate2 engine for `model` if `family` exports to it, and otherwise a torch engine.

    CTranslate2 computes in fp32 if `exact`, and otherwise in its fastest type. On a GPU it needs CUDA 12's cuBLAS,
    which is an optional dependency; if it fails there, torch is used.
    """
    if get_family(family).export_engine != "ctranslate2":
        return create_torch_engine(model, family, options)
    if not hardware.is_gpu:
        return _create_ctranslate2_engine(model, vocabulary, options, hardware, exact)
    gc.collect()
    torch.cuda.empty_cache()  # CTranslate2 cannot use memory that torch's allocator has cached
    try:
        return _create_ctranslate2_engine(model, vocabulary, options, hardware, exact)
    except LongtailError as error:
        logger.warning(f"Translating with torch, because {error}")
    return create_torch_engine(model, family, options)


def _create_ctranslate2_engine(
    model: TranslationModel, vocabulary: Vocabulary, options: DecodingOptions, hardware: Hardware, use_fp32: bool
) -> Engine:
    from longtail.export.ctranslate import write_ctranslate2_model
    from longtail.inference.ctranslate import load_ctranslate2_engine

    with tempfile.TemporaryDirectory(prefix="longtail-") as temporary:
        directory, beam_size = Path(temporary), options.rows_per_sentence
        write_ctranslate2_model(model, vocabulary, directory, int8=not use_fp32 and not hardware.is_gpu)
        engine = load_ctranslate2_engine(
            directory, vocabulary, beam_size, str(hardware.device), use_fp32, hardware.threads
        )
    engine.warm_up()
    return engine
