"""The contract that every model family keeps."""

import json
import shutil
import socket
import subprocess
from collections import Counter
from copy import deepcopy, replace
from importlib import import_module

import pytest
import torch
from safetensors.torch import load_file
from torch.utils._pytree import tree_leaves
from toy import CPU, assert_nonempty_hypotheses, build_job, build_quick_config, read_pairs, write_pairs

import longtail
from longtail import InputError, Translator
from longtail.decoding.families import BUILTIN_FAMILIES, parse_decoding_options
from longtail.evaluation.metrics import compute_bleu
from longtail.export import exporter, shortlist
from longtail.inference.text import LENGTH_SLACK, TextTranslator
from longtail.models.cuda_graphs import CudaGraphCache
from longtail.models.engine import build_model, create_torch_engine, load_model
from longtail.models.hardware import Hardware
from longtail.models.presets import TransformerConfig
from longtail.models.transformer import Transformer
from longtail.protection.processor import TextProcessor
from longtail.report.table import format_run_results
from longtail.storage.schema import to_dict
from longtail.text.vocabulary import EOS, UNK
from longtail.training import trainer
from longtail.training.jobs import train_model
from longtail.training.settings import ADAM_DEFAULTS
from longtail.training.trainer import Trainer

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


@pytest.fixture(scope="module", params=BUILTIN_FAMILIES)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def model(family, data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    train_model(build_job(family, steps=400, validate_every=100, batch_tokens=512), data, CPU, directory, "test")
    return directory


def test_learns_the_toy_task(model, data):
    sources, references = zip(*data.forward.valid, strict=True)
    outputs = Translator(model).translate(sources)
    assert compute_bleu(outputs, references, "xb") > 80


def test_a_sentence_translates_the_same_alone_and_in_a_batch(model, data):
    sources = [source for source, _ in data.forward.valid]
    lines = [*sources[:12], " ".join(sources[:9]), "unseen words", "x"]
    translator = Translator(model)
    assert translator.translate(lines, len(lines)) == translator.translate(lines, batch_size=1)


def test_true_repeats_survive_and_length_is_bounded(model, data):
    repeats = [pair for pair in data.forward.valid if len(set(pair[1].split())) < len(pair[1].split())]
    translator = Translator(model)
    assert any(translator.translate([source]) == [target] for source, target in repeats)
    assert translator.translate(["." * 40]) == ["." * 40]
    for line in ("no no no", "a" + "." * 40):
        (token_ids,), (output,) = data.vocabulary.encode([line]), translator.translate_corpus_lines([line])
        assert 0 < len(output.split()) <= translator.info.length_ratio * len(token_ids) + LENGTH_SLACK


def test_spans_are_carried_to_their_position_on_every_engine(model, data, tmp_path):
    longtail.export_model(model, tmp_path, precision="fp32")
    spans = ["Quorvath", "4.400.117", "https://example.org/red-house?a=1", "{{name}}", "%1$s", "Şoğut", "🦉", "XK-47b"]
    # The last word of a source is its object, which the target has before its verb.
    sources = [source for source, _ in data.forward.valid]
    lines = [f"{source.rpartition(' ')[0]} {span}." for source, span in zip(sources, spans * 3, strict=False)]
    for translator in (Translator(model), Translator(tmp_path)):
        outputs = translator.translate(lines)
        assert [output.count(span) for output, span in zip(outputs, spans * 3, strict=True)] == [1] * 24
        assert sum(span in output.split()[1:-1] for output, span in zip(outputs, spans * 3, strict=True)) >= 18
        *plain, joined, shouted = translator.translate([*sources[:2], " ".join(sources[:2]), sources[0].upper()])
        assert (joined, shouted) == (" ".join(plain), plain[0].upper())


def test_confidence_is_higher_on_what_the_model_has_learnt(model, data):
    actual = Translator(model).translate_scored([data.forward.valid[0][0], "Quite unknown words, all of them"])
    assert 1 >= actual[0].confidence > actual[1].confidence >= 0


def test_an_option_of_another_family_is_refused(model, family):
    for name in {"beam", "passes", "length_beam", "blank_penalty"} - to_dict(Translator(model).options).keys():
        with pytest.raises(InputError, match=f"{family} models have no option '{name}'"):
            Translator(model, **{name: 2})


def test_a_moved_model_translates_the_same(model, data, tmp_path):
    sources = [source for source, _ in data.forward.valid]
    moved = shutil.copytree(model, tmp_path / "elsewhere")
    assert Translator(moved).translate(sources) == Translator(model).translate(sources)


@pytest.mark.parametrize(
    ("precision", "changes"),
    [("fp32", {}), ("bf16", {"accumulate": 2}), ("fp32", {"optimizer": "adam", **ADAM_DEFAULTS})],
)
def test_an_interrupted_training_equals_an_uninterrupted_one(family, data, tmp_path, monkeypatch, precision, changes):
    # Stages end at steps 5, 10 and 20
    small = {"batch_tokens": 64, "validation_sentences": 2}
    recipe = "raw:2 > reverse+forward:2 > match raw:3" if family == "ctc" else "lfr"
    job, hardware = (
        build_job(family, recipe, 20, validate_every=3, **small | changes),
        replace(CPU, precision=precision),
    )
    job = replace(job, shape=TransformerConfig(32, 2, 64, 1, 2))  # many processors only emulate bf16
    uninterrupted, resumed = tmp_path / "whole", tmp_path / "cut"
    uninterrupted.mkdir(), resumed.mkdir()
    train_model(job, data, hardware, uninterrupted, "test")

    original_method, steps_run = Trainer.train_step, []
    for kill_at, checkpoint_seconds in ((4, 1e9), (7, 0), (16, 1e9), (None, 1e9)):

        def train_step(self, batches, learning_rate, kill_at=kill_at):
            if self.state.step == kill_at:
                raise KeyboardInterrupt
            steps_run.append(self.state.step)
            return original_method(self, batches, learning_rate)

        monkeypatch.setattr(Trainer, "train_step", train_step)
        monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", checkpoint_seconds)
        try:
            train_model(job, data, hardware, resumed, "test")
        except KeyboardInterrupt:
            assert not (resumed / "model.json").exists()

    assert (resumed / "model.safetensors").read_bytes() == (uninterrupted / "model.safetensors").read_bytes()
    assert len(steps_run) == 24  # only the steps since each checkpoint are done again

    def read_curve(directory):
        points = map(json.loads, (directory / "curves.jsonl").read_text().splitlines())
        return [(point["step"], point["stage"], point["learning_rate"], point.get("valid_bleu")) for point in points]

    assert read_curve(resumed) == read_curve(uninterrupted)


@pytest.mark.parametrize("device", DEVICES)
def test_bf16_follows_fp32(family, data, device):
    def compute_losses(hardware):
        trainer = Trainer(build_job(family, dropout=0.0), data, hardware)
        batches = trainer.create_batch_stream(trainer.job.stages[0])
        return [trainer.train_step([batches[step]], 3e-3).read()[0] for step in range(15)]

    exact = compute_losses(CPU)
    assert exact[-1] < 0.9 * exact[0]
    assert compute_losses(Hardware.choose(device, "bf16")) == pytest.approx(exact, rel=0.03)


@pytest.mark.parametrize("device", DEVICES)
def test_validation_in_bf16_scores_the_current_weights(model, family, data, device):
    trainer = Trainer(build_job(family), data, Hardware.choose(device, "bf16"))
    assert trainer.validate(trainer.stage) < 10
    trainer.optimizer.load_state_dict(load_file(model / "model.safetensors"))
    assert trainer.validate(trainer.stage) > 50


def test_trains_and_translates_without_a_network_or_a_compiler(family, corpus, tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        pytest.fail(f"tried to reach outside: {args}")

    import_module("matplotlib.font_manager")  # on a new machine, it asks fc-list for the fonts
    monkeypatch.setattr(socket.socket, "__init__", refuse)
    monkeypatch.setattr(subprocess.Popen, "__init__", refuse)
    longtail.run(build_quick_config(corpus, tmp_path, student=family, recipe="kd"))
    assert_nonempty_hypotheses(tmp_path, corpus)


def test_more_steps_reuse_the_teachers_and_the_report_says_what_is_still_rising(family, finished, corpus, tmp_path):

    out, first = shutil.copytree(finished[0], tmp_path / "run"), finished[1]
    few = {"student": family, "teacher_steps": 300, "warm_start": False, "student_training": {"validate_every": 40}}
    reports = [longtail.run(build_quick_config(corpus, out, steps=steps, recipe="kd", **few)) for steps in (2, 40)]
    assert len({report["models"]["student"] for report in reports}) == 2
    for report in reports:
        assert report["models"]["teacher"] == first["models"]["teacher"]
        assert report["distilled"]["forward"] == first["distilled"]["forward"]
    assert "student's validation BLEU was still rising" in format_run_results(reports[1])


def test_a_model_that_favours_silence_still_outputs(model, family, data):
    info = Translator(model).info
    network = build_model(family, TransformerConfig(**info.shape), len(data.vocabulary), 0.0, 0, **info.fitted)
    network.load_state_dict(load_file(model / "model.safetensors"))
    network.logit_mask[[EOS, UNK]] += 50  # the end mark and the blank, where the family may write them
    for name, weight in network.named_parameters():
        if "_head" in name:  # all classes alike: the first wins, which is the shortest length and no insertion
            weight.data.zero_()
    translator = TextTranslator(
        create_torch_engine(network, family, parse_decoding_options(family, {})), data.vocabulary, 2.0
    )
    assert all(translator.translate_corpus_lines([source for source, _ in data.forward.valid]))


def test_a_non_finite_step_is_skipped_and_counted(family, data):
    trainer = Trainer(build_job(family), data, CPU)
    batch, before = trainer.create_batch_stream(trainer.job.stages[0])[0], deepcopy(trainer.optimizer.state_dict())
    hook = trainer.optimizer.compute_model.transformer.decoder_norm.register_forward_hook(
        lambda _, __, out: out * torch.nan
    )
    assert trainer.train_step([batch], 1e-3).read()[0] is None
    torch.testing.assert_close(trainer.optimizer.state_dict(), before, atol=0, rtol=0)
    hook.remove()
    assert trainer.train_step([batch], 1e-3).read()[0] > 0


def test_an_fp32_export_equals_the_original_at_any_length_and_batch_size(model, family, data, tmp_path):
    longtail.export_model(model, tmp_path, precision="fp32")
    sources = [source for source, _ in data.forward.valid]
    lines = [*sources, " ".join(sources[:3]), " ".join(sources * 2), "x"]  # one of them is past the longest part
    search = {"beam": 1} if family == "autoregressive" else {}  # CTranslate2's beam stops by a rule of its own
    original, exported = Translator(model, **search).translate_scored(lines), Translator(tmp_path, **search)
    for batch_size in (None, 1, 7):
        actual = exported.translate_scored(lines, batch_size)
        assert [one.text for one in actual] == [one.text for one in original]
    confidences = [one.confidence for one in original[: len(sources)]]
    assert [one.confidence for one in actual[: len(sources)]] == pytest.approx(confidences, rel=0.02)
    assert Translator(tmp_path).translate(sources) == Translator(model).translate(sources)


@pytest.mark.parametrize("max_vocabulary_ratio", [0, 9])
def test_an_int8_export_translates_well_and_the_same_alone_and_in_a_batch(
    model, family, data, corpus, tmp_path, monkeypatch, max_vocabulary_ratio
):
    # A toy vocabulary is too small for shortlists to pay, so they are forced, and kept short.
    for name, value in (
        ("_MAX_VOCABULARY_RATIO", max_vocabulary_ratio),
        ("COMMON_TOKEN_COUNT", 12),
        ("CANDIDATE_COUNTS", (8, 32)),
        ("_MIN_SENTENCES", 1),
    ):
        monkeypatch.setattr(shortlist, name, value)
    monkeypatch.setattr(exporter, "MAX_BLEU_LOSS", 3)  # one sentence of thirty
    done = longtail.export_model(model, tmp_path, valid=corpus / "valid", precision="int8")
    assert bool(done["shortlist"]) == (max_vocabulary_ratio > 0 and family != "autoregressive")
    sources = [source for source, _ in read_pairs(corpus / "test")]
    lines, exported = [*sources, " ".join(sources[:9]), "unseen words"], Translator(tmp_path)
    outputs = exported.translate(lines, len(lines))
    assert outputs == exported.translate(lines, batch_size=1)
    assert compute_bleu(outputs[: len(sources)], Translator(model).translate(sources), "xb") > 90
    assert (
        sum(path.stat().st_size for path in tmp_path.glob("*.bin")) < (model / "model.safetensors").stat().st_size / 2
    )


def test_a_batch_too_large_for_memory_is_translated_in_parts(model, data, monkeypatch):
    sources, original_method = [source for source, _ in data.forward.valid], Transformer.encode
    expected = Translator(model).translate(sources)

    def encode(self, source):
        if len(source) > 4:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return original_method(self, source)

    monkeypatch.setattr(Transformer, "encode", encode)
    assert Translator(model).translate(sources) == expected


@pytest.mark.parametrize("device", DEVICES)
def test_captured_graphs_translate_as_plain_calls_do(model, family, data, device):
    if family == "autoregressive":
        pytest.skip("its steps are not recorded")
    info, captured_shapes = Translator(model).info, []

    def capture_on_cpu(function, static_input):
        output = function(static_input)
        captured_shapes.append(static_input.shape)

        def replay():
            for old, new in zip(
                *(tree_leaves(x if torch.is_tensor(x) else vars(x)) for x in (output, function(static_input))),
                strict=True,
            ):
                old.copy_(new)

        return output, replay

    network = load_model(model, info, len(data.vocabulary), Hardware.choose(device, "fp32"))
    network.cuda_graphs = CudaGraphCache(torch.device(device), *[capture_on_cpu] * (device == "cpu"))
    engine = create_torch_engine(network, family, parse_decoding_options(family, info.decoding))
    sources = [source for source, _ in data.forward.valid]
    lines = [*sources, " ".join(sources[:4])]
    actual = TextTranslator(engine, data.vocabulary, info.length_ratio).translate_corpus_lines(lines, batch_size=1)
    assert actual == replace(
        Translator(model, device="cpu").text_translator, processor=TextProcessor()
    ).translate_corpus_lines(lines)
    assert device == "cuda" or 4 <= len(captured_shapes) <= 8


def test_a_finished_model_is_adapted_with_its_vocabulary(model, family, corpus, data, tmp_path):
    # The new data swaps two words of the target language.
    one, other = (
        word for word, _ in Counter(" ".join(target for _, target in data.forward.valid).split()).most_common(2)
    )
    for part in ("train", "valid", "test"):
        swap = [
            (source, " ".join({one: other, other: one}.get(word, word) for word in target.split()))
            for source, target in read_pairs(corpus / part)
        ]
        write_pairs(tmp_path / part, swap)
    config = build_quick_config(tmp_path, tmp_path / "run", init=model, preset=None, steps=100, adapt_rate=5e-3)
    report = longtail.train(config)
    adapted, scores = Translator(tmp_path / "run").info, report["supplied"]["teacher"]
    assert (adapted.family, adapted.sha256["vocabulary.model"]) == (family, data.vocabulary.digest)
    assert scores["valid"]["bleu"] + 10 < scores["adapted_valid"]["bleu"]
