import ctypes
from importlib import metadata
from unittest.mock import Mock

import ctranslate2
import pytest
from release import EXPECTED, extract_release

from longtail import InputError, LongtailError, Translator
from longtail.inference import ctranslate
from longtail.inference.ctranslate import CTranslate2Model

STUDENT = EXPECTED["students"]["autoregressive"]
SOURCES = list(STUDENT["translations"])


@pytest.fixture(scope="module")
def export_directory(tmp_path_factory):
    return extract_release(tmp_path_factory.mktemp("release")) / STUDENT["exports"][0]


def limit_batch_size(monkeypatch, max_batch_size):
    """Make larger batches fail as they do on a full GPU: when their result is requested."""
    translate_batch = ctranslate2.Translator.translate_batch
    failed_future = Mock(**{"result.side_effect": RuntimeError("CUDA failed with error out of memory")})

    def translate_limited_batch(self, batch, **options):
        return [failed_future] * len(batch) if len(batch) > max_batch_size else translate_batch(self, batch, **options)

    monkeypatch.setattr(ctranslate2.Translator, "translate_batch", translate_limited_batch)
    return failed_future


def test_a_batch_that_runs_out_of_memory_is_split(export_directory, monkeypatch):
    translator = Translator(export_directory)
    expected = translator.translate(SOURCES)
    failed_future = limit_batch_size(monkeypatch, 2)
    assert translator.translate(SOURCES) == expected
    assert failed_future.result.called


def test_running_out_of_memory_on_one_sentence_is_reported(export_directory, monkeypatch):
    translator = Translator(export_directory)
    limit_batch_size(monkeypatch, 0)
    with pytest.raises(LongtailError, match="out of memory"):
        translator.translate(SOURCES)


def test_cublas_12_is_loaded_before_a_model_is_placed_on_a_gpu(tmp_path, monkeypatch):
    libraries = ["nvidia/cublas/lib/libcublasLt.so.12", "nvidia/cublas/lib/libcublas.so.12"]
    dist_info = tmp_path / "nvidia_cublas_cu12-12.9.dist-info"
    dist_info.mkdir()
    (dist_info / "RECORD").write_text("".join(f"{library},,\n" for library in sorted(libraries)))
    (tmp_path / "nvidia/cublas/lib").mkdir(parents=True)
    for library in libraries:
        (tmp_path / library).touch()
    events = []
    monkeypatch.setattr(metadata, "distribution", {"nvidia-cublas-cu12": metadata.Distribution.at(dist_info)}.get)
    monkeypatch.setattr(ctranslate, "_preload_cublas", ctranslate._preload_cublas.__wrapped__)
    monkeypatch.setattr(ctypes, "CDLL", events.append)
    monkeypatch.setattr(
        ctranslate2, "Translator", lambda path, device, device_index, **_: events.append((device, device_index))
    )
    CTranslate2Model(tmp_path, "model", "cpu", "float32", 1)
    CTranslate2Model(tmp_path, "model", "cuda:1", "float32", 1)
    assert events == [("cpu", 0), *(str(tmp_path / library) for library in libraries), ("cuda", 1)]


def test_a_missing_cublas_names_the_package(tmp_path, monkeypatch):
    error = RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")
    monkeypatch.setattr(ctranslate, "_preload_cublas", Mock())
    monkeypatch.setattr(ctranslate2, "Translator", Mock(side_effect=error))
    with pytest.raises(InputError, match="install nvidia-cublas-cu12"):
        CTranslate2Model(tmp_path, "model", "cuda", "float32", 1)
