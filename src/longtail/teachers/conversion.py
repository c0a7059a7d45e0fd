"""Convert a pretrained model into a self-contained CTranslate2 directory."""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from longtail.errors import InputError, require, require_extra
from longtail.inference.model_directory import require_direction
from longtail.process import is_dedicated_process
from longtail.storage.directories import SCRATCH_DIRECTORY
from longtail.storage.manifests import write_manifest
from longtail.storage.schema import to_dict
from longtail.teachers.model_ref import CONVERTED_FILES, TOKENIZER_FILES, PretrainedModelRef, glob_files, read_json
from longtail.teachers.pretrained import MANIFEST, TeacherInfo, TeacherTokenizer, is_pretrained_teacher, read_vocabulary
from longtail.teachers.prompts import TeacherOptions, find_prompt
from longtail.teachers.tokenization import load_tokenizers

_MAX_TOKENS = 512


def convert_to_ctranslate2(
    model_ref: PretrainedModelRef,
    languages: tuple[str, str],
    options: TeacherOptions,
    use_fp32: bool,
    output_directory: Path,
    is_fine_tuned: bool = False,
) -> None:
    """Write the weights, tokenizer and manifest of `model_ref` for `languages` (source, target) to `output_directory`.

    `options` override its tokenizer and prompt. Weights are quantized to int8 unless `use_fp32`. A model that
    `is_fine_tuned` on the corpus, before or after this call, need not declare `languages`.
    """
    require_extra("teachers", "a pretrained teacher", "ctranslate2", "tokenizers")
    config = model_ref.read_config()
    model_directory = tokenizer_directory = converted_directory = model_ref.fetch_model()
    if options.tokenizer:
        tokenizer_directory = PretrainedModelRef.resolve(options.tokenizer, "tokenizer_config.json").fetch_tokenizer()
    load_tokenizers(tokenizer_directory, options.tokenizer or model_ref.name)  # fail before the slow conversion
    if not model_ref.is_converted():
        converted_directory = output_directory / SCRATCH_DIRECTORY
        _convert_weights(model_directory, model_ref.name, use_fp32, converted_directory)
    for path in [
        *glob_files(converted_directory, *CONVERTED_FILES),
        *glob_files(tokenizer_directory, *TOKENIZER_FILES),
    ]:
        shutil.copyfile(path, output_directory / path.name)

    if is_pretrained_teacher(model_directory):  # another run's teacher, whose manifest and prompt were copied
        require_direction(model_ref.name, TeacherTokenizer(model_directory).info.languages, languages)
        return
    ctranslate2_config = read_json(output_directory / "config.json")
    start_token = ctranslate2_config.get("decoder_start_token", "<s>")
    require(
        start_token is not None,
        f"{model_ref.name} has no decoder_start_token in config.json, like mBART-25, which is not supported;"
        ' for mBART-50, set it to "</s>"',
    )
    declared = {} if is_fine_tuned else config | read_json(tokenizer_directory / "tokenizer_config.json")
    declared["model_type"] = config.get("model_type", "")
    info = TeacherInfo(
        name=model_ref.label,
        languages=languages,
        prompt=find_prompt(model_ref.name, read_vocabulary(output_directory, "source"), declared, languages, options),
        eos_token=ctranslate2_config.get("eos_token", "</s>"),
        # Transformers models expect a source EOS from the caller. OpenNMT models, which start with <s>, take none.
        append_source_eos=not ctranslate2_config.get("add_source_eos") and start_token != "<s>",
        max_tokens=min(_MAX_TOKENS, config.get("max_position_embeddings", _MAX_TOKENS)),
        use_fp32=use_fp32,
    )
    write_manifest(output_directory / MANIFEST, to_dict(info))


def _convert_weights(model_directory: Path, name: str, use_fp32: bool, output_directory: Path) -> None:
    require_extra("teachers", "a Hugging Face teacher", "transformers")
    from ctranslate2.converters import TransformersConverter

    class Converter(TransformersConverter):  # type: ignore[misc]
        def load_model(self, *_: Any, **__: Any) -> Any:
            return load_transformer(model_directory, name)

        def load_tokenizer(self, tokenizer_class: Any, path: str, **_: Any) -> Any:
            tokenizer = tokenizer_class.from_pretrained(path, trust_remote_code=False)
            # M2M100's tokenizer may omit its language tags from get_vocab(), which the converter reads.
            vocabulary = tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})
            tokenizer.get_vocab = lambda: vocabulary
            return tokenizer

    with _wrap_load_errors(name):
        converter = Converter(str(model_directory), trust_remote_code=False)
        converter.convert(str(output_directory), quantization=None if use_fp32 else "int8", force=True)


def load_transformer(model_directory: Path, name: str) -> Any:
    """Return the Transformers model in `model_directory`, in fp32. Errors call it `name`.

    Custom classes and attention kernels that its files request are ignored, so no code from the model runs.
    """
    import torch
    from transformers import AutoModelForSeq2SeqLM

    safe_options: dict[str, Any] = {"trust_remote_code": False, "weights_only": True, "attn_implementation": "eager"}
    with _wrap_load_errors(name):
        model, loading_info = AutoModelForSeq2SeqLM.from_pretrained(
            model_directory, dtype=torch.float32, output_loading_info=True, **safe_options
        )
    # Transformers initializes missing weights, which is correct only for fixed position tables and the zero bias.
    for key in sorted(loading_info["missing_keys"]):
        require("embed_positions" in key or "logits_bias" in key, f"cannot load {name}: its weights lack {key}")
    return model


@contextmanager
def silence_transformers() -> Iterator[None]:
    """Hide Transformers' warnings and progress bars: inside the block or, in a dedicated process, from now on."""
    from transformers.utils import logging

    previous_level = logging.get_logger().level
    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    previous_hook = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        if not is_dedicated_process():
            logging.set_verbosity(previous_level)
            logging.set_tqdm_hook(previous_hook)


@contextmanager
def _wrap_load_errors(name: str) -> Iterator[None]:
    """Silence Transformers, and raise its errors as an InputError about the model `name`."""
    import pickle

    try:
        with silence_transformers():
            yield
    except InputError:
        raise
    except pickle.UnpicklingError as error:
        raise InputError(f"cannot load {name}: its pickled weights contain non-tensor objects") from error
    except Exception as error:  # the loaders raise no common narrower class
        if isinstance(error, OSError) and error.errno:
            raise
        raise InputError(f"cannot load {name}: {str(error).strip().partition(chr(10))[0]}") from error
