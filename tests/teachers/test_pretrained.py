import json
import os
import shutil
from dataclasses import replace
from unittest.mock import Mock

import ctranslate2
import httpx2
import pytest
import torch
from huggingface_hub.errors import OfflineModeIsEnabled
from pretrained import BUILDERS, build_tiny_model
from safetensors.torch import load_file, save_file
from toy import CPU, build_quick_config, read_pairs, run_cli, snapshot_files, write_pairs
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import longtail
from longtail import InputError, Translator
from longtail.corpus.files import Corpus
from longtail.evaluation.metrics import compute_chrf
from longtail.teachers.conversion import convert_to_ctranslate2
from longtail.teachers.finetune import FineTuner
from longtail.teachers.model_ref import PretrainedModelRef
from longtail.teachers.pretrained import PretrainedTranslator, TeacherTokenizer, select_compute_type
from longtail.teachers.prompts import TeacherOptions
from longtail.training.settings import TrainingSettings

EN_DE = ("en", "de")
# Per architecture, as its documentation prescribes for German: the source prefix and the forced first output token.
EXPECTED_PROMPTS = {
    "marian": (">>deu<< ", None),
    "m2m100": ("", "__de__"),
    "nllb": ("", "deu_Latn"),
    "t5": ("translate English to German: ", None),
}


@pytest.fixture(scope="module")
def corpus_directory(corpus, tmp_path_factory):
    """The toy corpus, called English and German."""
    directory = tmp_path_factory.mktemp("en-de")
    for part, count in (("train", 600), ("valid", 12), ("test", 6)):
        write_pairs(directory / part, read_pairs(corpus / part)[:count], EN_DE)
    return directory


@pytest.fixture(scope="module")
def models(corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    return {name: build_tiny_model(name, read_pairs(corpus / "train"), directory / name) for name in BUILDERS}


def convert_model(model, directory, languages=EN_DE, **options):
    directory.mkdir()
    convert_to_ctranslate2(PretrainedModelRef.resolve(model), languages, TeacherOptions(**options), True, directory)
    return directory


def build_config(corpus_directory, out, **changes):
    return build_quick_config(
        corpus_directory, out, **{"src": "en", "tgt": "de", "recipe": "kd", "distill_beam": 1} | changes
    )


def fine_tune(model, corpus_directory, directory, steps):
    settings = TrainingSettings("adam", learning_rate=1e-2, batch_tokens=512, validate_every=steps // 2)
    directory.mkdir(exist_ok=True)
    if not (directory.parent / "converted").exists():
        convert_model(model, directory.parent / "converted")
    train, valid = (Corpus.find(corpus_directory / part, *EN_DE) for part in ("train", "valid"))
    FineTuner(model, directory.parent / "converted", settings, CPU).train(
        train, list(valid), steps, 1, directory, "test"
    )
    return directory


@pytest.mark.parametrize("architecture", BUILDERS)
def test_a_fine_tuned_model_learns_and_writes_what_transformers_writes(
    architecture, models, corpus_directory, tmp_path
):
    tuned = fine_tune(models[architecture], corpus_directory, tmp_path / "tuned", steps=150)
    sources, references = zip(*Corpus.find(corpus_directory / "valid", *EN_DE), strict=True)
    before = PretrainedTranslator(tmp_path / "converted", "cpu", beam=1).translate_corpus_lines(sources)
    hypotheses = PretrainedTranslator(convert_model(tuned, tmp_path / "after"), "cpu", beam=1).translate_corpus_lines(
        sources
    )
    assert compute_chrf(hypotheses, references) > compute_chrf(before, references) + 10

    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(tuned), AutoTokenizer.from_pretrained(tuned)
    prefix, tag = EXPECTED_PROMPTS[architecture]
    inputs = tokenizer([prefix + source for source in sources], return_tensors="pt", padding=True)
    first = tokenizer.convert_tokens_to_ids(tag) if tag else None
    generated = model.generate(**inputs, num_beams=1, max_new_tokens=100, forced_bos_token_id=first)
    expected = tokenizer.batch_decode(
        generated[:, 1 + bool(tag) :], skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    ended = (generated[:, 1:] == tokenizer.eos_token_id).any(1)
    assert ended.sum() > len(sources) / 2
    assert [line for line, is_finished in zip(hypotheses, ended, strict=True) if is_finished] == [
        line.strip() for line, is_finished in zip(expected, ended, strict=True) if is_finished
    ]


def test_an_interrupted_fine_tuning_equals_an_uninterrupted_one(models, corpus_directory, tmp_path, monkeypatch):
    whole, train_step = fine_tune(models["t5"], corpus_directory, tmp_path / "whole", steps=8), FineTuner._train_step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            FineTuner,
            "_train_step",
            lambda self, batches, step, rate: train_step(self, batches, step, rate * (step - 6) / (step - 6)),
        )
        fine_tune(models["t5"], corpus_directory, tmp_path / "cut", steps=8)
    cut = fine_tune(models["t5"], corpus_directory, tmp_path / "cut", steps=8)
    torch.testing.assert_close(load_file(cut / "model.safetensors"), load_file(whole / "model.safetensors"))


def test_a_run_scores_its_teacher_first_and_trains_the_missing_reverse_teacher(
    models, corpus_directory, tmp_path, capsys
):
    run_config = build_config(corpus_directory, tmp_path, teacher=models["nllb"], recipe="lfr", precision="auto")
    report, stderr = longtail.run(run_config), capsys.readouterr().err
    assert stderr.index("chrF on 12 validation sentences") < stderr.index("hardly a translation") < stderr.index("Plan")
    assert list(report["models"]) == ["reverse_teacher", "student"]
    assert list(report["tests"][0]["systems"]) == ["teacher", "student"]
    assert report["supplied"]["teacher"]["name"] == "nllb"
    before = snapshot_files(tmp_path)
    assert not any(str(models["nllb"].parent).encode() in content for content, _ in before.values())
    assert longtail.run(run_config) == report
    assert snapshot_files(tmp_path) == before
    other_vocabulary = replace(run_config, vocab_size=330, recipe="kd")
    assert longtail.run(other_vocabulary)["distilled"]["forward"] == report["distilled"]["forward"]


def test_the_adapted_teacher_is_the_one_that_is_distilled(models, corpus_directory, tmp_path):
    run_config = build_config(
        corpus_directory, tmp_path, teacher=models["t5"], adapt_teacher=True, adapt_steps=200, adapt_rate=1e-2
    )
    report = longtail.run(run_config)
    teacher = report["supplied"]["teacher"]
    assert teacher["adapted_valid"]["chrf"] > teacher["valid"]["chrf"] + 10
    sources, generated = zip(
        *list(Corpus.find(tmp_path / report["distilled"]["forward"]["folder"] / "train", *EN_DE))[:20], strict=True
    )
    assert PretrainedTranslator(tmp_path / teacher["folder"], "cpu", beam=1).translate_corpus_lines(sources) == list(
        generated
    )
    assert Translator(tmp_path).info.family == "ctc"


@pytest.mark.parametrize("architecture", BUILDERS)
def test_a_ctranslate2_directory_gets_the_prompt_of_its_original(architecture, models, tmp_path):
    original = convert_model(models[architecture], tmp_path / "original")
    bare = tmp_path / "bare"
    bare.mkdir()
    for path in (original / "model.bin", original / "config.json", *original.glob("*vocabulary.json")):
        shutil.copy(path, bare)
    with pytest.raises(InputError, match="has no tokenizer"):
        convert_model(bare, tmp_path / "refused")
    converted = convert_model(bare, tmp_path / "converted", tokenizer=str(models[architecture]))
    assert TeacherTokenizer(converted).encode_sources(["a b"]) == TeacherTokenizer(original).encode_sources(["a b"])
    assert PretrainedTranslator(converted, "cpu").translate_corpus_lines(["a b"]) == PretrainedTranslator(
        original, "cpu"
    ).translate_corpus_lines(["a b"])


@pytest.mark.parametrize("architecture", ["mbart50", "madlad"])
def test_the_source_tokens_are_those_of_the_models_own_tokenizer(architecture, corpus, tmp_path):
    original = build_tiny_model(architecture, read_pairs(corpus / "train"), tmp_path / "original")
    ctranslate2.converters.TransformersConverter(str(original)).convert(str(tmp_path / "converted"))
    teacher = convert_model(tmp_path / "converted", tmp_path / "teacher", tokenizer=str(original))
    prefix, target_tags = {"mbart50": ("", ["de_DE"]), "madlad": ("<2de> ", [])}[architecture]
    tokenizer = AutoTokenizer.from_pretrained(original)
    assert TeacherTokenizer(teacher).encode_sources(["ba ko"]) == [tokenizer(prefix + "ba ko").tokens()]
    assert TeacherTokenizer(teacher).info.prompt.target_tags == target_tags
    assert PretrainedTranslator(teacher, "cpu", beam=1).translate_scored(["ba ko"])[0].passes > 1


def test_a_model_without_a_decoder_start_token_is_refused(models, tmp_path):
    converted = convert_model(models["nllb"], tmp_path / "converted")
    (converted / "teacher.json").unlink()
    (converted / "config.json").write_text('{"decoder_start_token": null}')
    with pytest.raises(InputError, match="mBART-25"):
        convert_model(converted, tmp_path / "teacher")


@pytest.mark.parametrize(
    ("device", "capabilities", "supported_types", "expected"),
    [
        ("cpu", {"architecture": "x86_64", "avx512_vnni": False}, {"int8_float32"}, "float32"),
        ("cpu", {"architecture": "x86_64", "avx512_vnni": True}, {"int8_float32"}, "int8_float32"),
        ("cpu", {"architecture": "x86_64", "avx_vnni": True}, {"int8_float32"}, "int8_float32"),
        ("cpu", {"architecture": "arm64"}, {"int8_float32"}, "int8_float32"),
        ("cuda:1", {}, {"int8_float16", "int8_float32", "float16"}, "int8_float32"),
        ("cuda:1", {}, {"float16", "float32"}, "float32"),
    ],
)
def test_the_compute_type_cannot_overflow(device, capabilities, supported_types, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.setattr(ctranslate2, "get_supported_compute_types", lambda device_type, index: supported_types)
    assert select_compute_type(device) == expected


def test_int8_weights_are_computed_in_fp32_without_vnni(models, tmp_path, monkeypatch):
    convert_to_ctranslate2(PretrainedModelRef.resolve(models["t5"]), EN_DE, TeacherOptions(), False, tmp_path)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"architecture": "x86_64"})
    monkeypatch.setattr(ctranslate2, "Translator", translator_class := Mock())
    PretrainedTranslator(tmp_path, "cpu")
    assert translator_class.call_args.kwargs["compute_type"] == "float32"


def test_a_ctranslate2_directory_cannot_be_adapted(models, corpus_directory, tmp_path):
    converted = convert_model(models["t5"], tmp_path / "converted")
    with pytest.raises(InputError, match="cannot be trained"):
        longtail.run(build_config(corpus_directory, tmp_path / "run", teacher=converted, adapt_teacher=True))
    assert not (tmp_path / "run").exists()


def test_lines_keep_their_order_and_none_is_truncated(models, tmp_path):
    translator = PretrainedTranslator(convert_model(models["m2m100"], tmp_path / "teacher"), "cpu", beam=1)
    lines = ["ba " * 30, "", "7", "ba " * 200, "ko"]
    translations = translator.translate_scored(lines)
    assert [translation.text for translation in translations[1:4]] == ["", "7", ""]
    assert [translations[0].passes, translations[4].passes] == [
        translator.translate_scored([line])[0].passes for line in lines[::4]
    ]
    assert translations[0].passes > translations[4].passes > 0


def test_code_in_a_model_directory_never_runs(models, tmp_path):
    model, marker_path = shutil.copytree(models["t5"], tmp_path / "model"), tmp_path / "ran"
    (model / "custom.py").write_text(f"open({str(marker_path)!r}, 'w')\nclass Thing: pass\n")
    classes = {
        "AutoConfig": "custom.Thing",
        "AutoModelForSeq2SeqLM": "custom.Thing",
        "AutoTokenizer": ["custom.Thing"] * 2,
    }

    def update_json(name, **values):
        (model / name).write_text(json.dumps(json.loads((model / name).read_text()) | {"auto_map": classes} | values))

    update_json("config.json")
    update_json("tokenizer_config.json")
    convert_model(model, tmp_path / "known")
    update_json("config.json", model_type="custom")
    with pytest.raises(InputError, match="is a custom model"):
        convert_model(model, tmp_path / "unknown")
    assert not marker_path.exists()


def test_weights_in_torchs_format_may_hold_tensors_only(models, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    model = shutil.copytree(models["t5"], tmp_path / "model")
    weights = load_file(model / "model.safetensors")
    (model / "model.safetensors").unlink()
    torch.save(weights, model / "pytorch_model.bin")
    convert_model(model, tmp_path / "plain")
    torch.save(weights | {"trap": Payload()}, model / "pytorch_model.bin")
    with pytest.raises(InputError, match="cannot load"):
        convert_model(model, tmp_path / "trapped")
    assert not (tmp_path / "ran").exists()


def test_missing_weights_are_refused(models, tmp_path):
    model = shutil.copytree(models["t5"], tmp_path / "model")
    weights = load_file(model / "model.safetensors")
    save_file(
        {name: weight for name, weight in weights.items() if "final_layer_norm" not in name},
        model / "model.safetensors",
    )
    with pytest.raises(InputError, match=r"lack .*final_layer_norm"):
        convert_model(model, tmp_path / "teacher")


def is_network_unavailable(error):
    """Return whether `error` was caused by a failure to connect, as opposed to an HTTP status or a client bug."""
    network_errors = httpx2.ConnectError, httpx2.ConnectTimeout, OfflineModeIsEnabled
    return error is not None and (isinstance(error, network_errors) or is_network_unavailable(error.__cause__))


def test_t5_small_translates_english_into_german(tmp_path):
    try:
        PretrainedModelRef.resolve("google-t5/t5-small").fetch_model()
    except InputError as error:
        if not is_network_unavailable(error):
            raise
        pytest.skip(str(error))
    (tmp_path / "text.en").write_text("The house is wonderful.\n\nThank you very much.\n")
    process = run_cli(
        "distill", "google-t5/t5-small", "--src=en", "--tgt=de", "--train", tmp_path / "text", "--out", tmp_path / "out"
    )
    assert process.returncode == 0, process.stderr
    assert b"nanobind" not in process.stderr
    assert (tmp_path / "out" / "train.de").read_text() == "Das Haus ist wunderbar.\nVielen Dank.\n"


def test_a_run_directory_resolves_to_its_pretrained_teacher(models, corpus_directory, tmp_path):
    first, options = tmp_path / "first", {"prefix": "translate German: "}
    report = longtail.run(
        build_config(corpus_directory, first, teacher=models["t5"], teacher_options=options, recipe="lfr")
    )
    again = longtail.run(build_config(corpus_directory, tmp_path / "again", teacher=first))
    longtail.distill(first, corpus_directory / "train", tmp_path / "alone", beam=1)
    directories = (
        first / report["distilled"]["forward"]["folder"],
        tmp_path / "again" / again["distilled"]["forward"]["folder"],
        tmp_path / "alone",
    )
    assert len({(directory / "train.de").read_bytes() for directory in directories}) == 1
