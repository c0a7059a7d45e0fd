"""Models, exports and the run directory of the first release keep working."""

import json

import pytest
from release import EXPECTED, FIXTURE_DIRECTORY, build_release_config, extract_release
from safetensors.torch import load_file
from toy import CPU, build_graph, snapshot_files

import longtail
from longtail import Translator
from longtail.inference.model_directory import read_model_info
from longtail.models.engine import build_model
from longtail.models.presets import TransformerConfig
from longtail.pipeline.executor import execute_graph
from longtail.pipeline.store import ArtifactStore
from longtail.storage.schema import from_dict
from longtail.teachers import distill
from longtail.text.vocabulary import Vocabulary
from longtail.training.checkpoints import load_checkpoint
from longtail.training.optimizer import Optimizer
from longtail.training.settings import TrainingSettings
from longtail.training.trainer import Trainer

MODELS = EXPECTED["students"] | EXPECTED["teachers"]
EXPORTS = [(family, export) for family, student in EXPECTED["students"].items() for export in student["exports"]]
# The release rewrote a short output that ended in a repetition. That rule also cut correct text, and is gone.
MODELS["levenshtein"]["translations"]["pesu pisi bupo."] = "vaki weky jecu jecu."
MIN_AGREEMENT = 0.9  # for int8, whose kernels round differently between processors, and for a fine-tuned model


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The extracted fixture, read-only by convention."""
    return extract_release(tmp_path_factory.mktemp("release"))


def measure_agreement(directory, name):
    """Return the ratio of lines that the model in `directory` translates as the release's model `name` did."""
    expected = MODELS[name]["translations"]
    outputs = Translator(directory, device="cpu").translate(expected)
    return sum(map(str.__eq__, outputs, expected.values(), strict=True)) / len(expected)


def build_untrained_model(directory):
    info = read_model_info(directory)
    shape = from_dict(TransformerConfig, info.shape)
    return build_model(info.family, shape, len(Vocabulary.load(directory)), 0.0, 0, **info.fitted)


def test_the_fixture_is_at_most_2_mb():
    assert sum(path.stat().st_size for path in FIXTURE_DIRECTORY.iterdir() if path.is_file()) <= 2_000_000


@pytest.mark.parametrize("name", MODELS)
def test_a_model_translates_as_in_the_release(release, name):
    expected = MODELS[name]["translations"]
    assert Translator(release / MODELS[name]["model"], device="cpu").translate(expected) == list(expected.values())


@pytest.mark.parametrize(("family", "export"), EXPORTS)
def test_an_export_translates_as_in_the_release(release, family, export):
    is_exact = read_model_info(release / export).export["precision"] == "fp32"
    assert measure_agreement(release / export, family) >= (1 if is_exact else MIN_AGREEMENT)


def test_the_run_directory_opens_as_its_student(release):
    assert Translator(release / "run").model_directory == release / MODELS["ctc"]["model"]


@pytest.mark.parametrize("family", EXPECTED["students"])
def test_parameter_names_are_those_of_the_release(release, family):
    """`nn.Module` attribute names are the keys of `model.safetensors`."""
    directory = release / MODELS[family]["model"]
    assert build_untrained_model(directory).state_dict().keys() == load_file(directory / "model.safetensors").keys()


def test_checkpoint_keys_are_those_of_the_release(release):
    (path,) = release.glob("run/models/pretrained-*/checkpoint.safetensors")
    tensors, record = load_checkpoint(path)
    optimizer = Optimizer(build_untrained_model(release / MODELS["teacher"]["model"]), TrainingSettings(), CPU)
    assert {key: tensor.shape for key, tensor in optimizer.state_dict().items()} == {
        key: tensor.shape for key, tensor in tensors.items()
    }
    assert record.step == EXPECTED["config"]["teacher_steps"] // 3


@pytest.mark.parametrize("family", EXPECTED["students"])
def test_the_same_command_plans_no_training(release, family, capsys):
    longtail.run(build_release_config(release, student=family, dry_run=True))
    assert "Every training and distillation is done." in capsys.readouterr().err


def test_the_same_command_retrains_nothing_and_modifies_no_artifact(tmp_path, monkeypatch):
    run_directory = extract_release(tmp_path) / "run"
    release_report = json.loads((run_directory / "report.json").read_text())
    before = {directory: snapshot_files(directory) for directory in run_directory.glob("*/*")}
    monkeypatch.delattr(Trainer, "__init__")
    monkeypatch.delattr(distill, "distill")
    report = longtail.run(build_release_config(tmp_path, student="ctc"))
    assert (report["models"], report["distilled"]) == (release_report["models"], release_report["distilled"])
    assert {directory: snapshot_files(directory) for directory in before} == before
    assert {*run_directory.glob("models/*"), *run_directory.glob("distilled/*")} <= before.keys()
    assert measure_agreement(run_directory / report["export"]["folder"], "ctc") >= MIN_AGREEMENT


@pytest.mark.parametrize("family", EXPECTED["students"])
def test_a_model_of_the_release_can_be_exported(release, family, tmp_path):
    export = longtail.export_model(release / MODELS[family]["model"], tmp_path, precision="fp32", device="cpu")
    assert export["valid"]["sentences"] == 40  # the run's validation set was found
    assert measure_agreement(tmp_path, family) == 1


@pytest.mark.parametrize("family", EXPECTED["students"])
def test_a_model_of_the_release_can_be_fine_tuned(release, family, tmp_path):
    options = {"preset": None, "vocab_size": None, "steps": 1, "training": {"learning_rate": 1e-5}}
    initial_model = release / MODELS[family]["model"]
    config = build_release_config(release, out=tmp_path, init=initial_model, **options)
    with ArtifactStore.open(tmp_path, dry_run=False) as run_directory:  # `longtail.train` without its slow report
        graph = build_graph(config.for_single_model(), run_directory, has_student=False)
        execute_graph(graph, run_directory, graph.outputs.values())
    model = tmp_path / graph.models["teacher"].artifact
    assert (
        read_model_info(model).sha256["model.safetensors"] != read_model_info(initial_model).sha256["model.safetensors"]
    )
    assert measure_agreement(model, family) >= MIN_AGREEMENT
