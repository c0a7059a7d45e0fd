import json
import shutil

import pytest
from toy import build_quick_config, read_pairs, run_cli, snapshot_files, write_pairs

import longtail
from longtail import InputError, LongtailError
from longtail.corpus import filters
from longtail.evaluation.comparison import Comparison, ScoringOptions
from longtail.evaluation.seeds import compare_seeds
from longtail.evaluation.training_statistics import TrainingStatistics
from longtail.report.study import format_study_results
from longtail.studies.config import StudyConfig


@pytest.fixture
def write(corpus, tmp_path):
    def write(body, **changes):
        config = build_quick_config(corpus, tmp_path / "run", **changes)
        keys = "src", "tgt", "train", "valid", "test", "out", "preset", "steps", "teacher_steps", "device", "precision"
        head = "".join(f"{key} = {json.dumps(vars(config)[key], default=str)}\n" for key in keys)
        (tmp_path / "my.toml").write_text(head + body)
        return tmp_path / "my.toml"

    return write


def test_systems_share_a_runs_teacher_and_baseline_and_are_not_trained_twice(write, finished, corpus, tmp_path):
    out, first = shutil.copytree(finished[0], tmp_path / "run"), finished[1]
    body = '[systems.plain]\nmodel = "baseline"\n[systems."<b>few"]\nsteps = 6\nseeds = [1, 2]\nrecipe = "kd"\n'
    path = write(body, steps=210, teacher_steps=300)
    done = run_cli("study", path, "--jobs", 2)
    assert b"Training 2 at a time" in done.stderr
    report = json.loads((out / "studies" / "my.json").read_text())
    assert report["models"]["teacher"] == {"1": first["models"]["teacher"]}
    assert report["models"]["plain"] == {"1": first["models"]["baseline"]}
    assert len(set(report["models"]["<b>few"].values())) == 2
    assert [own["name"] for own in report["sets"]] == ["validation", "test"]
    systems = report["sets"][1]["systems"]
    assert systems["plain"]["bleu"]["mean"] == pytest.approx(first["tests"][0]["systems"]["baseline"]["bleu"], abs=0.01)
    few = systems["<b>few"]["bleu"]
    assert few["difference"] == pytest.approx(sum(few["values"]) / 2 - systems["plain"]["bleu"]["mean"], abs=0.01)
    assert few["p"] < 0.05
    assert f"{few['difference']:+.1f}" in done.stdout.decode()
    assert "<b>few" not in (out / "studies" / "my.html").read_text()

    # A model is the same, whether a worker makes it or the command itself.
    model = out / report["models"]["<b>few"]["2"]
    weights, others = (model / "model.safetensors").read_bytes(), snapshot_files(out / first["models"]["teacher"])
    shutil.rmtree(model)
    again = longtail.study(path, tuning=True)
    assert (model / "model.safetensors").read_bytes() == weights
    assert snapshot_files(out / first["models"]["teacher"]) == others
    assert again["sets"] == report["sets"][:1]

    write_pairs(tmp_path / "late", read_pairs(corpus / "train")[:20])
    assert "20 sentences of late are in the training data" in format_study_results(
        longtail.study(path, test=tmp_path / "late")
    )


def test_a_baseline_alone_makes_and_analyses_only_the_forward_text(write, tmp_path):
    report = longtail.study(write('links = true\nmax_pairs = 50\n[systems.plain]\nmodel = "baseline"\n'))
    assert "tokenized" not in format_study_results(report).lower()
    assert [name for name in ("raw", "forward", "reverse") if name in report["corpus_analysis"]] == ["raw", "forward"]
    assert not list((tmp_path / "run" / "models").glob("reverse-teacher-*"))

    # The folder stands for no model, and a model in it knows its validation data.
    with pytest.raises(InputError, match="holds a study; name one of its models"):
        longtail.Translator(tmp_path / "run")
    model = tmp_path / "run" / report["models"]["plain"]["1"]
    assert longtail.export_model(model, tmp_path / "export", precision="fp32")["valid"]["sentences"] == 30


def test_a_study_with_paper_settings_reports_both_bleu_variants_and_the_source_copy(write, tmp_path):
    report = longtail.study(write('tuning = true\nmax_pairs = 50\n[systems.a]\nmodel = "teacher"\npaper = true\n'))
    (validation,) = report["sets"]
    assert "tok:moses-compounds" in validation["tokenized_bleu_signature"]
    assert {"bleu", "tokenized_bleu"} <= validation["systems"]["a"].keys()
    for text in (format_study_results(report), (tmp_path / "run" / "studies" / "my.html").read_text()):
        assert text.lower().count("tokenized bleu") == 2  # the column and its signature
        assert f"{validation['source_copy']['chrf']:.1f}" in text.partition("copy of source")[2].splitlines()[0]


def test_links_are_allowed_wherever_the_training_text_is_translated(write):
    assert longtail.study(write('links = true\n[systems.a]\nrecipe = "diversification"\n'), dry_run=True)["plan"]


def test_a_dry_run_on_a_new_directory_plans_shared_tasks_once_and_writes_nothing(write, tmp_path):
    report = longtail.study(write('seeds = [1, 2]\n[systems.a]\nrecipe = "kd"\n'), dry_run=True)
    assert report["plan"]["steps"] == 5  # pretraining, teacher, distillation and two students
    assert not (tmp_path / "run").exists()


def test_a_worker_reuses_the_filtered_corpus_and_its_failure_stops_the_study(write, tmp_path, monkeypatch):
    monkeypatch.setattr(filters, "_registered_filters", {})
    longtail.register_filter("odd_length", lambda texts, languages: len(texts[0]) % 2 == 1)
    path = write('jobs = 2\nmodel = "teacher"\nbit = false\n[grid]\ntraining.learning_rate = [1e30, 1e31]\n')
    with pytest.raises(LongtailError, match=r"learning_rate=1e\+3\d, seed 1: teacher: the loss was not finite"):
        longtail.study(path)
    assert len(list((tmp_path / "run").glob("corpora/*/dropped.tsv"))) == 1


def test_a_grid_crosses_its_axes_with_the_systems(write):
    body = 'against = "b, kd, dropout=0.1"\n[student_training]\nwarmup = 0.5\n[systems.a]\n[systems.b]\nhints = false\n'
    study = StudyConfig.load(
        write(body + '[grid]\nrecipe = ["kd", "lfr"]\nstudent_training.dropout = [0.1, 0.2]\n'), {}
    )
    assert len(study.systems) == 8
    own = StudyConfig.load(write('against = "a"\n[systems.a]\n[systems.b]\n[grid]\nrecipe = ["kd", "lfr"]\n'), {})
    assert [system.against for system in own.systems.values()] == ["a, kd", "a, lfr"] * 2
    config = study.systems["b, lfr, dropout=0.2"].trials[1].spec.config
    assert (config.recipe, config.hints, config.student_training) == ("lfr", False, {"warmup": 0.5, "dropout": 0.2})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "neither"),
        ("[systems.a]\nrecipy = 'kd'", "system 'a'.*did you mean 'recipe'"),
        ("against = 'c'\n[systems.a]", "unknown system 'c'"),
        ("[systems.a]\ntrain = 'x'", "same for all"),
        ("[systems.a]\nbaseline = true", 'use model = "baseline"'),
        ("against = 'a'\n[systems.a]\n[systems.b]\nmax_pairs = 9", "'b' cannot be set against 'a'"),
        ("tokenizer = 'moses'\n[systems.a]", "unknown tokenizer"),
        ("gold = 'x'\n[systems.a]", "go together"),
        ("gold = 'x'\ngold_corpus = 'nowhere'\n[systems.a]", "nowhere"),
        ("links = true\n[systems.a]\nmodel = 'teacher'", "links needs"),
        ("[systems.a]\nrecipe = 'lfr-match'\nstudent = 'levenshtein'", "only a ctc student"),
        ("[systems.a]\nrecipe = 'match raw'", "cannot come first"),
        ("seeds = []\n[systems.a]", "seeds must"),
        ("[grid]\nrecipe = 'kd'", "must be a list"),
        (f"[grid]\nsteps = {list(range(1, 99))}\nseed = {list(range(99))}", "over 1,000"),
        ("[systems.a]\n[systems.b]\nrecipe = 'mono-kd'", "needs --mono-src"),
    ],
)
def test_a_mistake_is_refused_before_any_work(write, tmp_path, body, cause):
    with pytest.raises(InputError, match=cause):
        longtail.study(write(body))
    assert not (tmp_path / "run").exists()


def test_a_gain_counts_only_if_it_outlasts_the_seeds(corpus, data):
    sources, right = zip(*data.forward.valid, strict=True)
    half, wrong = [" ".join(line.split()[:-2]) for line in right], ["none"] * len(right)
    background = TrainingStatistics.load_or_compute(build_quick_config(corpus, "unused").open_corpus(corpus / "train"))
    outputs = {"base": [half] * 3, "same": [half] * 3, "steady": [right] * 3, "lucky": [right, right, wrong]}
    extras = {name: [{}] * 3 for name in outputs}
    comparison = Comparison([right], "xb", ScoringOptions(), sources, background)
    systems = compare_seeds(comparison, outputs, dict.fromkeys(outputs, "base"), extras)["systems"]
    assert systems["same"]["bleu"]["p"] == 1
    assert systems["steady"]["bleu"]["p"] < 0.01 < 0.05 < systems["lucky"]["bleu"]["p"]
    assert systems["lucky"]["bleu"]["deviation"] == pytest.approx(100 / 3**0.5, abs=0.01)


def test_each_direction_and_sample_has_tables_of_its_own(write, corpus, tmp_path):
    (tmp_path / "gold").write_text("1-1\n" * 30)
    body = f'''jobs = 1\nlowercase = true\nlinks = true\ngold = "{tmp_path}/gold"\ngold_corpus = "{corpus}/test"
        [systems.forward]\nmodel = "teacher"\n[systems.back]\nmodel = "reverse-teacher"
        [systems.few]\nrecipe = "kd"\nmax_pairs = 50\n'''
    report = longtail.study(write(body))
    found = [(own["source_language"], own["training_pairs"], list(own["systems"])) for own in report["sets"][::2]]
    assert found == [("xa", 600, ["forward"]), ("xb", 600, ["back"]), ("xa", 50, ["teacher, 50 pairs", "few"])]
    assert "case:lc" in report["sets"][0]["bleu_signature"]
    assert report["corpus_analysis"]["raw"]["pairs"] == 50
    assert list(report["attention"]) == ["forward", "teacher, 50 pairs"]
    model_directory = tmp_path / "run" / report["models"]["forward"]["1"]
    for variant, shift in (("plain", False), ("shifted", True)):
        arguments = {"corpus": corpus / "test", "gold": tmp_path / "gold", "model": model_directory, "shift": shift}
        expected_scores = longtail.align(src="xa", tgt="xb", **arguments).scores
        means = {key: summary["mean"] for key, summary in report["attention"]["forward"][variant].items()}
        assert means == pytest.approx(expected_scores, abs=1e-3)
    assert "test, xb to xa, from 600 pairs" in format_study_results(report)

    models = tmp_path / "run" / "models"
    assert len(list(models.glob("pretrained-*"))) == 2  # one for both directions, and one for the sample
    (reverse,) = models.glob("reverse-teacher-*")
    assert json.loads((reverse / "training.json").read_text())["stages"][-1]["end"] == 6
    sources, references = zip(*(pair[::-1] for pair in read_pairs(corpus / "test")), strict=True)
    outputs = {"back": longtail.Translator(reverse).translate(sources)}
    alone = longtail.score(src="xb", tgt="xa", ref={"ref": list(references)}, hyp=outputs)["systems"][0]
    assert report["sets"][3]["systems"]["back"]["chrf"]["mean"] == pytest.approx(alone["chrf"], abs=0.01)
