"""Recipes, teachers and starting points, through whole runs."""

import json
import shutil

import pytest
from safetensors.torch import load_file
from toy import build_quick_config, read_pairs, read_weights, write_pairs

import longtail
from longtail import InputError, Translator
from longtail.commands.synthetic import write_corpus
from longtail.report.table import format_run_results
from longtail.text.lines import write_lines
from longtail.training.trainer import Trainer


def stages(report, role="student"):
    return ["+".join(stage["corpora"]) for stage in report["training"][role]["stages"]]


def distilled(out, report, name):
    return read_pairs(out / report["distilled"][name]["folder"] / "train")


def distance(one, other):
    tables = [load_file(folder / "model.safetensors")["transformer.embedding"] for folder in (one, other)]
    return (tables[0] - tables[1]).abs().max()


@pytest.fixture
def more(finished, corpus, tmp_path):
    """Ask a copy of the finished run for more."""
    out = shutil.copytree(finished[0], tmp_path / "run")
    return lambda **changes: (out, longtail.run(build_quick_config(corpus, out, teacher_steps=300, **changes)))


@pytest.fixture(scope="module")
def unseen(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unseen")
    write_corpus(folder, {"train": 800}, nouns=16)
    return sorted(
        set(read_pairs(folder / "train"))
        - {pair for part in ("train", "valid", "test") for pair in read_pairs(corpus / part)}
    )[:100]


def test_monolingual_text_is_cleaned_and_goes_through_the_right_teacher(more, finished, unseen, corpus, tmp_path):
    known = [read_pairs(corpus / part)[0] for part in ("train", "valid", "test")]
    write_pairs(tmp_path / "mono", [*unseen, unseen[0], ("", " "), *known])
    out, report = more(mono_src=tmp_path / "mono", mono_tgt=tmp_path / "mono.xb", baseline=True)
    dropped = {"empty": 1, "duplicate": 2, "overlap_valid": 1, "overlap_test": 1}
    assert report["monolingual"] == {side: {"read": 105, "kept": 100, "dropped": dropped} for side in ("xa", "xb")}
    assert stages(report) == [
        "raw",
        "reverse+forward+mono-forward+mono-reverse",
        "forward+mono-forward",
        "raw+reverse+mono-reverse",
    ]
    assert stages(report, "baseline") == ["forward"]
    assert report["models"]["teacher"] == finished[1]["models"]["teacher"]
    for name, real in (("mono-forward", 0), ("mono-reverse", 1)):
        made = distilled(out, report, name)
        assert [pair[real] for pair in made] == [pair[real] for pair in unseen]
        assert len(set(made) & set(unseen)) > 50


def test_bit_on_top_of_back_translation(more, unseen, tmp_path):
    write_pairs(tmp_path / "mono", unseen)
    _, report = more(recipe="back-translation", mono_tgt=tmp_path / "mono", student_bit=True, student="autoregressive")
    assert stages(report) == ["raw+mono-reverse+swapped-raw+swapped-mono-reverse", "raw+mono-reverse"]
    assert list(report["distilled"]) == ["mono-reverse"]


def test_a_later_test_set_that_is_in_the_monolingual_text_counts_as_overlap(more, unseen, tmp_path):
    write_pairs(tmp_path / "mono", unseen)
    write_pairs(tmp_path / "later", unseen[:4])
    more(mono_tgt=tmp_path / "mono")
    assert more(mono_tgt=tmp_path / "mono", test=tmp_path / "later")[1]["tests"][0]["overlap"] == 4


def test_diversification_joins_independent_teachers_without_repeats(corpus, tmp_path):
    report = longtail.run(build_quick_config(corpus, tmp_path, recipe="diversification", teachers=2, distill_beam=1))
    assert list(report["models"]) == ["teacher", "reverse_teacher", "teacher_2", "reverse_teacher_2", "student"]
    assert len(set(read_weights(tmp_path, report).values())) == 5
    parts = [distilled(tmp_path, report, name) for name in ("forward", "reverse", "forward_2", "reverse_2")]
    everything = [pair for part in (read_pairs(corpus / "train"), *parts) for pair in part]
    assert distilled(tmp_path, report, "diverse") == list(dict.fromkeys(everything))


def test_diversification_drops_what_a_teacher_gets_exactly_right(more):
    counts = more(recipe="diversification", teachers=1)[1]["distilled"]["diverse"]
    assert counts["read"] == 1800 == counts["kept"] + counts["duplicate"]
    assert counts["duplicate"] > 600


def test_validation_chooses_among_dropouts(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "validate", lambda self, *_: 50 - abs(self.job.settings.dropout - 0.21))
    report = longtail.run(build_quick_config(corpus, tmp_path, recipe="kd", training={"dropout": [0.1, 0.2, 0.3]}))
    for role in ("teacher", "student"):
        assert report["training"][role]["settings"]["dropout"] == 0.2
        assert [one["dropout"] for one in report["training"][role]["dropouts"]] == [0.1, 0.2, 0.3]
    alone = longtail.run(build_quick_config(corpus, tmp_path, recipe="kd", training={"dropout": 0.2}))
    assert read_weights(tmp_path, alone) == read_weights(tmp_path, report)


def test_paper_leaves_out_our_additions(corpus, tmp_path):
    report = longtail.run(build_quick_config(corpus, tmp_path, paper=True, student_training={"learning_rate": 1e-6}))
    assert [stages(report, role) for role in report["training"]] == [
        ["raw"],
        ["swapped-raw"],
        ["raw", "reverse+forward", "forward"],
    ]
    for summary in report["training"].values():
        published = {
            "optimizer": "adam",
            "schedule": "cosine",
            "softmax_share": 1,
            "dropout": 0.3,
            "own_roll_in": False,
        }
        assert published.items() <= summary["settings"].items()
    assert report["training"]["reverse_teacher"]["stages"][0]["end"] == 6
    (test,) = report["tests"]
    output = tmp_path / test["systems"]["student"]["output"]
    expected = longtail.score(src="xa", tgt="xb", ref=corpus / "test.xb", hyp=output, tokenizer="moses-compounds")
    assert test["systems"]["student"]["tokenized_bleu"] == expected["systems"][0]["bleu"]
    assert test["tokenized_bleu_signature"] == expected["bleu_signature"] != test["bleu_signature"]
    for text in (format_run_results(report), (tmp_path / "report.html").read_text()):
        assert text.lower().count("tokenized bleu") == 2  # the column and its signature
    student = Translator(tmp_path)
    assert (student.info.family, student.options.length_weight) == ("mask-predict", 0)
    seeded_alike = longtail.run(
        build_quick_config(
            corpus, tmp_path, paper=True, teacher_steps=5, recipe="raw", student_training={"learning_rate": 1e-6}
        )
    )
    assert list(seeded_alike["models"]) == ["student"]
    assert (
        distance(student.model_directory, tmp_path / seeded_alike["models"]["student"])
        < 1e-4
        < distance(student.model_directory, tmp_path / report["models"]["teacher"])
    )


@pytest.fixture(scope="module")
def converged(corpus, tmp_path_factory):
    """A run directory and its report. Unlike that of `finished`, its reverse teacher has converged too."""
    run_directory = tmp_path_factory.mktemp("converged") / "run"
    return run_directory, longtail.run(build_quick_config(corpus, run_directory, teacher_steps=450))


def test_longtail_teachers_are_scored_lend_their_weights_and_travel_with_the_run(converged, corpus, tmp_path):
    other = shutil.copytree(converged[0], tmp_path / "other")
    write_pairs(tmp_path / "train", read_pairs(corpus / "train")[:60])
    changes = {"train": tmp_path / "train", "student_training": {"learning_rate": 1e-6}}
    report = longtail.run(build_quick_config(corpus, tmp_path / "run", teacher=other, reverse_teacher=other, **changes))
    shutil.rmtree(other)
    assert list(report["training"]) == ["student"]
    assert all(one["valid"]["bleu"] > 80 for one in report["supplied"].values())
    assert distilled(tmp_path / "run", report, "reverse") == distilled(*converged, "reverse")[:60]
    assert distance(*(tmp_path / "run" / report["models"][role] for role in ("teacher", "student"))) < 1e-3


def test_a_teacher_with_another_vocabulary_is_adapted_in_its_own(converged, corpus, tmp_path):
    asked = {"reverse_teacher": converged[0], "adapt_teacher": True, "adapt_steps": 5, "vocab_size": 380}
    report = longtail.run(build_quick_config(corpus, tmp_path, distill_beam=1, **asked))
    assert stages(report, "reverse_teacher") == ["swapped-raw"]
    assert report["supplied"]["reverse_teacher"]["adapted_valid"]["bleu"] > 70
    assert report["plan"]["vocabulary_size"] == 380


def test_init_adapts_a_run_with_its_teachers_and_a_lone_model_on_the_real_pairs(finished, corpus, tmp_path):
    write_pairs(tmp_path / "train", read_pairs(corpus / "train")[:60])
    asked = {"train": tmp_path / "train", "preset": None, "adapt_steps": 3}
    report = longtail.run(build_quick_config(corpus, tmp_path / "run", init=finished[0], **asked))
    assert list(report["training"]) == ["teacher", "reverse_teacher", "student"]
    assert stages(report) == ["raw", "reverse+forward", "forward", "raw+reverse"]
    alone = longtail.run(
        build_quick_config(corpus, tmp_path / "alone", init=Translator(finished[0]).model_directory, **asked)
    )
    assert [stages(alone, role) for role in alone["training"]] == [["raw"]]
    for out, one in ((tmp_path / "run", report), (tmp_path / "alone", alone)):
        assert one["tests"][0]["systems"]["student"]["bleu"] > 70
        assert (
            Translator(out).info.sha256["vocabulary.model"] == Translator(finished[0]).info.sha256["vocabulary.model"]
        )


def test_the_early_stop_is_the_students_alone(more):
    out, report = more(reference_bleu=1e-3, steps=21, baseline=True, student_training={"validate_every": 3})
    stops = {
        role: json.loads((out / folder / "training.json").read_text())["stopped_early"]
        for role, folder in report["models"].items()
    }
    assert stops == {"teacher": None, "reverse_teacher": None, "student": 3, "baseline": None}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"recipe": "back-translation"}, "needs --mono-tgt"),
        ({"recipe": "kd", "mono_tgt": "text"}, "--mono-tgt has no place"),
        ({"recipe": "kd", "reference_bleu": 30}, "needs a recipe with a raw stage"),
        ({"recipe": "raw+swapped-raw > raw", "student_bit": True}, "swaps its corpora already"),
        ({"mono_src": "missing"}, r"cannot find missing\.xa"),
        ({"mono_src": "known"}, "no line to add"),
        ({"teacher": "./missing"}, "cannot find the model"),
        ({"teacher": "known"}, "is a file"),
        ({"teacher": "."}, "is not a longtail, Hugging Face or CTranslate2 model"),
        ({"teacher": "REVERSE"}, "translates xb to xa, not xa to xb"),
        ({"init": "RUN", "student": "levenshtein", "preset": None}, "is a ctc model"),
        ({"forward_data": "known"}, "has 1 lines"),
    ],
)
def test_mistakes_are_refused_before_any_training(finished, corpus, tmp_path, monkeypatch, changes, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(Trainer, "train")
    write_lines(tmp_path / "known", [read_pairs(corpus / "train")[0][0]])
    paths = {"RUN": finished[0], "REVERSE": finished[0] / finished[1]["models"]["reverse_teacher"]}
    with pytest.raises(InputError, match=message):
        longtail.run(
            build_quick_config(corpus, tmp_path / "run", **{key: paths.get(one, one) for key, one in changes.items()})
        )
    assert not (tmp_path / "run").exists()


def test_a_beam_is_not_remembered_once_it_is_no_longer_asked_for(corpus, tmp_path, capsys):
    longtail.run(build_quick_config(corpus, tmp_path, recipe="kd", distill_beam=1))
    longtail.run(build_quick_config(corpus, tmp_path, recipe="kd", distill_beam=None, dry_run=True))
    assert "beam 5" in capsys.readouterr().err


def test_no_teacher_is_trained_only_to_lend_weights_that_do_not_fit(corpus, tmp_path):
    assert (
        "teacher"
        not in longtail.run(build_quick_config(corpus, tmp_path, recipe="raw", teacher_preset="mini", dry_run=True))[
            "plan"
        ]
    )


def test_init_names_a_damaged_teacher(finished, corpus, tmp_path):
    damaged = shutil.copytree(finished[0], tmp_path / "damaged")
    (damaged / finished[1]["models"]["reverse_teacher"] / "model.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match=r"reverse-teacher.* is damaged"):
        longtail.run(build_quick_config(corpus, tmp_path / "run", init=damaged, preset=None))
