import gzip
import json
import re
import shutil
from dataclasses import replace

import pytest
import sacrebleu
from safetensors.torch import load_file
from toy import (
    LANGUAGES,
    assert_nonempty_hypotheses,
    build_quick_config,
    read_pairs,
    read_weights,
    snapshot_files,
    write_pairs,
)

import longtail
from longtail import InputError, Translator
from longtail.pipeline.store import ArtifactStore
from longtail.report.table import format_run_results
from longtail.training.trainer import Trainer


@pytest.fixture(scope="module")
def first(corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("first") / "run"
    return out, longtail.run(build_quick_config(corpus, out))


@pytest.fixture
def again(first, corpus, tmp_path):
    """Run again, with changes, in a moved copy of the first run. Gives the report and the roles that changed."""
    out = shutil.copytree(first[0], tmp_path / "moved")

    def again(**changes):
        before = snapshot_files(out / "models")
        report = longtail.run(build_quick_config(corpus, out, **changes))
        assert before.items() <= snapshot_files(out / "models").items()
        return report, {role for role, folder in report["models"].items() if folder != first[1]["models"].get(role)}

    return again


def test_every_model_learns_and_is_scored(finished):
    out, report = finished
    assert report == {
        key: value for key, value in json.loads((out / "report.json").read_text()).items() if key != "format"
    }
    assert list(report["models"]) == ["teacher", "reverse_teacher", "student", "baseline"]
    (test,) = report["tests"]
    assert list(test["systems"]) == ["teacher", "baseline", "student"]
    for result in test["systems"].values():
        assert result["bleu"] > 80
        assert result["chrf"] > 80
        assert result["sentences_per_second"] > 0


def test_the_report_scores_a_copy_of_the_source(finished, corpus):
    sources, references = zip(*read_pairs(corpus / "test"), strict=True)
    bleu, chrf = (metric(sources, [references]).score for metric in (sacrebleu.corpus_bleu, sacrebleu.corpus_chrf))
    assert finished[1]["tests"][0]["source_copy"] == pytest.approx({"bleu": bleu, "chrf": chrf})
    assert re.search(rf"^copy of source +{bleu:.1f} +{chrf:.1f} ", format_run_results(finished[1]), re.MULTILINE)


def test_undertrained_models_are_not_recommended(first):
    assert first[1]["verdict"].startswith("Neither is usable")


def test_the_stages_are_those_of_bit_and_the_default_recipe(finished):
    stages = {
        role: [("+".join(stage["corpora"]), stage["start"], stage["end"]) for stage in summary["stages"]]
        for role, summary in finished[1]["training"].items()
    }
    assert stages == {
        "pretrained": [("raw+swapped-raw", 0, 100)],
        "teacher": [("raw", 100, 300)],
        "reverse_teacher": [("swapped-raw", 100, 200)],
        "student": [("raw", 0, 60), ("reverse+forward", 60, 120), ("forward", 120, 180), ("raw+reverse", 180, 210)],
        "baseline": [("forward", 0, 210)],
    }


def test_f_keeps_the_real_sources_and_b_the_real_targets(finished, corpus):
    out, report = finished
    raw = read_pairs(corpus / "train")
    for name, teacher, real in (("forward", "teacher", 0), ("reverse", "reverse_teacher", 1)):
        distilled = read_pairs(out / report["distilled"][name]["folder"] / "train")
        assert [pair[real] for pair in distilled] == [pair[real] for pair in raw]
        written = Translator(out / report["models"][teacher]).translate(pair[real] for pair in raw[:40])
        assert [pair[1 - real] for pair in distilled[:40]] == written


def test_the_same_request_changes_nothing(first, corpus, monkeypatch):
    out, report = first
    before = snapshot_files(out)
    monkeypatch.delattr(Trainer, "__init__")
    monkeypatch.delattr(Translator, "__init__")
    assert longtail.run(build_quick_config(corpus, out, device="auto")) == report
    assert snapshot_files(out) == before


def test_a_short_run_is_usable_and_holds_no_links_or_absolute_paths(first, corpus, tmp_path):
    out = first[0]
    assert not any(path.is_symlink() or path.name == ".scratch" for path in out.rglob("*"))
    assert not any(str(corpus.parent).encode() in content for content, _ in snapshot_files(out).values())
    assert_nonempty_hypotheses(shutil.copytree(out, tmp_path / "moved"), corpus)


def test_fewer_steps_than_one_validation_interval(corpus, tmp_path):
    config = build_quick_config(corpus, tmp_path, steps=1, training={"validate_every": 500})
    assert longtail.train(config)["training"]["teacher"]["averaged_steps"] == [1]
    assert_nonempty_hypotheses(tmp_path, corpus)


def test_other_student_settings_reuse_teachers_and_distilled_data(again, first, tmp_path):
    report, changed = again(steps=9, baseline=True)
    assert changed == {"student", "baseline"}
    assert report["distilled"] == first[1]["distilled"]
    assert Translator(tmp_path / "moved").model_directory == tmp_path / "moved" / report["models"]["student"]
    assert again(steps=9, recipe="kd", hints=False)[0]["models"]["student"] == report["models"]["baseline"]


@pytest.mark.parametrize("change", ["teacher", "corpus"])
def test_distilled_data_is_made_afresh_and_earlier_models_stay(again, first, corpus, tmp_path, change):
    write_pairs(tmp_path / "train", read_pairs(corpus / "train")[1:])
    report, changed = again(**{"teacher": {"teacher_steps": 7}, "corpus": {"train": tmp_path / "train"}}[change])
    assert changed == {"teacher", "reverse_teacher", "student"}
    assert all(report["distilled"][name]["folder"] != old["folder"] for name, old in first[1]["distilled"].items())


def test_validation_data_stays_authentic(corpus, tmp_path, monkeypatch):
    references = []
    monkeypatch.setattr(
        "longtail.training.trainer.compute_bleu", lambda _, refs, language: references.append(refs) or 0.0
    )
    longtail.run(build_quick_config(corpus, tmp_path, recipe="kd", bit=False))
    assert set(references) == {tuple(target for _, target in read_pairs(corpus / "valid"))}


def test_the_same_text_saved_another_way_is_the_same_corpus(again, corpus, tmp_path):
    folder = tmp_path / "My Drive" / "a,b [1]"
    folder.mkdir(parents=True)
    for language in LANGUAGES:
        text = (corpus / f"train.{language}").read_text()
        (folder / f"train.{language}").write_bytes(("\ufeff" + text.replace("\n", "\r\n").rstrip()).encode())
    assert again(train=folder / "train")[1] == set()


def test_a_test_set_added_later_is_only_scored(again, corpus, tmp_path):
    write_pairs(tmp_path / "test", [*read_pairs(corpus / "train")[:3], ("unseen", "words")])
    report, changed = again(test=[corpus / "test", tmp_path / "test"])
    assert changed == set()
    assert [(test["sentences"], test["overlap"]) for test in report["tests"]] == [(30, 0), (4, 3)]
    assert len({test["name"] for test in report["tests"]}) == 2


def test_other_test_references_leave_the_weights_the_same(first, corpus, tmp_path):
    test, train = read_pairs(corpus / "test"), read_pairs(corpus / "train")
    write_pairs(tmp_path / "train", train + test[:5])
    write_pairs(tmp_path / "test", [(source, other) for (source, _), (_, other) in zip(test, train, strict=False)])
    out = tmp_path / "My Drive" / "a,b [1]"
    report = longtail.run(build_quick_config(corpus, out, train=tmp_path / "train", test=tmp_path / "test"))
    assert report["corpus"]["dropped"] == {"overlap_test": 5}
    assert read_weights(out, report) == read_weights(*first)


def test_only_the_corpora_that_a_recipe_uses_are_made(corpus, tmp_path):
    report = longtail.run(build_quick_config(corpus, tmp_path, recipe="raw > forward", bit=False))
    assert list(report["training"]) == ["teacher", "student"]
    assert list(report["distilled"]) == ["forward"]


def test_a_student_starts_from_its_teacher_unless_told_not_to(again, first, tmp_path):
    def distance(**changes):
        report, _ = again(student_training={"learning_rate": 1e-6}, **changes)
        tables = [
            load_file(tmp_path / "moved" / report["models"][role] / "model.safetensors")
            for role in ("teacher", "student")
        ]
        return (tables[0]["transformer.embedding"] - tables[1]["transformer.embedding"]).abs().max()

    assert distance() < 1e-3 < distance(warm_start=False)


def test_a_student_may_have_another_size_than_its_teacher(again):
    report, changed = again(student_training={"width": 32, "decoder_layers": 1})
    assert changed == {"student"}
    assert report["plan"]["student"]["shape"]["width"] == 32


def test_twenty_lines_are_enough(corpus, tmp_path):
    write_pairs(tmp_path / "train", read_pairs(corpus / "train")[:20])
    config = replace(build_quick_config(tmp_path, tmp_path / "run"), valid=None, test=(), vocab_size=32_000)
    config = replace(config, teacher_steps=None, recipe="kd")  # so few lines give a vocabulary of single characters
    assert longtail.run(config)["corpus"] == {
        "read": 20,
        "kept": 18,
        "dropped": {"held_out_valid": 1, "held_out_test": 1},
    }


def test_a_second_run_on_one_folder_is_refused(corpus, tmp_path):
    with ArtifactStore.open(tmp_path, dry_run=False), pytest.raises(InputError, match="another longtail command"):
        longtail.run(build_quick_config(corpus, tmp_path))


def test_someone_elses_files_are_left_alone(corpus, tmp_path):
    (tmp_path / "report.json").write_text("mine")
    with pytest.raises(InputError, match=r"report\.json is in the way"):
        longtail.run(build_quick_config(corpus, tmp_path))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_refused_first_start_leaves_nothing(corpus, tmp_path):
    with pytest.raises(InputError, match="only 0 of 600 pairs"):
        longtail.run(build_quick_config(corpus, tmp_path / "run", valid=corpus / "train"))
    assert not (tmp_path / "run").exists()


def test_a_resaved_corpus_keeps_the_split_of_its_first_start(again, corpus, tmp_path):
    for language in LANGUAGES:
        (tmp_path / f"train.{language}.gz").write_bytes(gzip.compress((corpus / f"train.{language}").read_bytes()))
    assert again(train=tmp_path / "train", test=())[1] == set()


def test_another_precision_is_another_model_but_auto_is_the_first_one(again):
    assert again(precision="auto")[1] == set()
    assert again(precision="bf16", recipe="raw")[1] == {"teacher", "student"}


def test_train_does_not_displace_a_runs_student(first, corpus):
    with pytest.raises(InputError, match="choose another --out"):
        longtail.train(build_quick_config(corpus, first[0]))


def test_a_model_that_was_damaged_since_is_not_reported_as_finished(again, first, tmp_path):
    (tmp_path / "moved" / first[1]["models"]["student"] / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"model\.safetensors"):
        again()


@pytest.mark.parametrize("table", ["teacher_training", "student_training"])
def test_a_model_that_diverges_is_never_delivered(corpus, tmp_path, table):
    with pytest.raises(longtail.LongtailError, match="not finite"):
        longtail.run(build_quick_config(corpus, tmp_path, recipe="kd", **{table: {"learning_rate": 1e30}}))
    assert not (tmp_path / "report.json").exists()


@pytest.mark.parametrize(
    ("family", "fewest", "most"), [("autoregressive", 2, 30), ("mask-predict", 10, 10), ("levenshtein", 2, 10)]
)
def test_every_family_is_a_student_of_the_same_teachers(again, family, fewest, most):
    report, changed = again(student=family)
    assert changed == {"student"}
    assert fewest <= report["tests"][0]["systems"]["student"]["mean_passes"] <= most
