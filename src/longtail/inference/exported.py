"""Open an exported model. Nothing here needs torch."""

from pathlib import Path

from longtail.decoding.families import DecodingOptions, get_family
from longtail.errors import InputError, require, require_modules
from longtail.inference.model_directory import ModelInfo, load_processor
from longtail.inference.text import TextTranslator
from longtail.machine import get_cpu_thread_count
from longtail.text.vocabulary import Vocabulary

REQUIREMENTS_FILE = "requirements.txt"


def get_engine_name(family: str) -> str:
    """Return the package that runs the exports of `family`. Raises InputError if it cannot be exported."""
    engine = get_family(family).export_engine
    if engine is None:
        raise InputError(f"the model family {family!r} has no export_engine, so its models cannot be exported")
    return engine


def load_export(directory: Path, info: ModelInfo, options: DecodingOptions, device: str = "auto") -> TextTranslator:
    """Return a translator for the export in `directory`, whose manifest is `info`, that decodes with `options`.

    The `device` "auto" is the CPU. Raises InputError if the engine is missing or cannot run the export there.
    """
    assert info.export
    engine_name = get_engine_name(info.family)
    require_modules(f"the export {directory}", f"install the packages in its {REQUIREMENTS_FILE}", engine_name)
    device = "cpu" if device == "auto" else device
    require(
        device == "cpu" or engine_name == "ctranslate2",
        f"{directory} is exported for the CPU; on {device}, use the model that it was made from",
    )
    thread_count = get_cpu_thread_count()
    try:
        vocabulary = Vocabulary.load(directory)
        if engine_name == "ctranslate2":
            from longtail.inference.ctranslate import load_ctranslate2_engine

            beam_size, use_fp32 = options.rows_per_sentence, info.export["precision"] == "fp32"
            engine = load_ctranslate2_engine(directory, vocabulary, beam_size, device, use_fp32, thread_count)
        else:
            from longtail.inference.onnx import load_onnx_engine

            engine = load_onnx_engine(directory, info, options, thread_count)
        engine.warm_up()
    except InputError:
        raise
    except Exception as error:  # importing and running the engines raises no common narrower class
        raise InputError(f"{engine_name} cannot run {directory}: {error!r}") from error
    return TextTranslator(engine, vocabulary, info.length_ratio, load_processor(directory, info))
