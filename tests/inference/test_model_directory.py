import json
import pickle
import shutil

import pytest

from longtail import InputError, Translator
from longtail.storage.hashing import hash_file
from longtail.storage.schema import to_dict
from longtail.text.vocabulary import Vocabulary, train_vocabulary


@pytest.fixture
def model(finished, tmp_path):
    run_directory, report = finished
    return shutil.copytree(run_directory / report["models"]["student"], tmp_path / "model")


def edit_manifest(model, change):
    manifest = json.loads((model / "model.json").read_text())
    change(manifest)
    (model / "model.json").write_text(json.dumps(manifest))


def test_another_vocabulary_of_the_same_size_is_refused(model):
    size, lines = len(Vocabulary.load(model)), [f"other{n}words{n * n}" for n in range(900)] * 13
    other = train_vocabulary(lines, len(lines), size, seed=1)
    assert len(other) == size
    other.save(model)
    with pytest.raises(InputError, match=r"vocabulary\.model .* its hash"):
        Translator(model)


def test_a_pickle_is_never_loaded(model, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "was-run"), "w")

    for path in (tmp_path / "checkpoint.pt", model / "model.safetensors"):
        path.write_bytes(pickle.dumps(Marker()))
    with pytest.raises(InputError, match="not a longtail model"):
        Translator(tmp_path / "checkpoint.pt")
    edit_manifest(model, lambda m: m["sha256"].update({"model.safetensors": hash_file(model / "model.safetensors")}))
    with pytest.raises(InputError, match="does not hold the weights"):
        Translator(model)
    assert not (tmp_path / "was-run").exists()


@pytest.mark.parametrize("name", ["model.json", "model.safetensors", "vocabulary.model"])
def test_a_truncated_file_is_named(model, name):
    (model / name).write_bytes((model / name).read_bytes()[:100])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        Translator(model)


def test_a_later_format_is_refused(model):
    edit_manifest(model, lambda manifest: manifest.update(format=99))
    with pytest.raises(InputError, match="upgrade longtail"):
        Translator(model)


def test_decoding_defaults_are_stored_with_the_model(model):
    edit_manifest(model, lambda manifest: manifest["decoding"].update(blank_penalty=3))
    assert to_dict(Translator(model).options) == {"blank_penalty": 3}
    assert to_dict(Translator(model, blank_penalty=0).options) == {"blank_penalty": 0}
    with pytest.raises(InputError, match="no option 'beam'"):
        Translator(model, beam=4)
