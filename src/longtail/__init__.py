"""From a parallel corpus to a small, fast translation model that keeps its rare words."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from longtail.errors import InputError, LongtailError

if TYPE_CHECKING:
    from longtail.commands.align import align
    from longtail.commands.analyze import analyze
    from longtail.commands.distill import distill
    from longtail.commands.export import export_model
    from longtail.commands.prepare import prepare
    from longtail.commands.score import score
    from longtail.corpus.filters import register_filter
    from longtail.decoding.families import ModelFamily, register_family
    from longtail.pipeline.config import RunConfig
    from longtail.pipeline.run import run, train
    from longtail.process import configure_process
    from longtail.studies.run import study
    from longtail.translator import Translator

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "LongtailError",
    "ModelFamily",
    "RunConfig",
    "Translator",
    "align",
    "analyze",
    "configure_process",
    "distill",
    "export_model",
    "prepare",
    "register_family",
    "register_filter",
    "run",
    "score",
    "study",
    "train",
]

# Imported on first use, so that a program which only translates does not load the pipeline.
_PUBLIC_MODULES = {
    "ModelFamily": "decoding.families",
    "RunConfig": "pipeline.config",
    "Translator": "translator",
    "align": "commands.align",
    "analyze": "commands.analyze",
    "score": "commands.score",
    "configure_process": "process",
    "distill": "commands.distill",
    "export_model": "commands.export",
    "prepare": "commands.prepare",
    "register_family": "decoding.families",
    "register_filter": "corpus.filters",
    "run": "pipeline.run",
    "study": "studies.run",
    "train": "pipeline.run",
}


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC_MODULES:
        raise AttributeError(f"module 'longtail' has no attribute {name!r}")
    return getattr(import_module(f"longtail.{_PUBLIC_MODULES[name]}"), name)
