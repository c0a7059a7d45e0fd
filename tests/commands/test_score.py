import json
import subprocess
import sys
from collections import Counter

import pytest
from toy import SHARED, needs_shared, read_pairs, run_cli, write_pairs

import longtail
from longtail import InputError
from longtail.alignment.aligner import Aligner
from longtail.commands.synthetic import write_corpus
from longtail.text.lines import read_lines, write_lines
from longtail.text.words import split_words


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A toy corpus with a long tail."""
    folder = tmp_path_factory.mktemp("wide")
    write_corpus(folder, {"train": 1500, "test": 200}, nouns=300)
    return folder


def score(wide, **outputs):
    return longtail.score(
        src="xa", tgt="xb", ref=wide / "test.xb", source=wide / "test.xa", train=wide / "train", hyp=outputs
    )


def test_the_reference_scores_100_nothing_scores_0_and_losing_rare_words_lowers_only_low(wide):
    references = [target for _, target in read_pairs(wide / "test")]
    seen = Counter(word for _, target in read_pairs(wide / "train") for word in split_words(target))
    thinned = [" ".join(word for word in split_words(line) if seen[word] > 3) for line in references]
    result = score(wide, reference=references, nothing=[""] * 200, thinned=thinned)
    full, empty, thin = result["systems"]
    assert set(full["lexical_choice"].values()) == {100}
    assert set(empty["lexical_choice"].values()) == {0}
    assert thin["lexical_choice"]["high"] > 99
    assert thin["alf"] < 70
    assert thin["rare_share"] < full["rare_share"] == result["reference"]["rare_share"]
    assert thin["differences"]["alf"]["p"] < 0.01
    assert (thin["regained"]["count"], full["lost"]["count"]) == (0, 0)
    assert all(one["gold"] not in split_words(one["outputs"]["thinned"]) for one in thin["lost"]["examples"][:3])
    assert thin["lost"]["count"] > 10


def test_a_training_corpus_is_aligned_once(wide, monkeypatch):
    first, sizes, real = score(wide, nothing=[""] * 200), [], Aligner.train_on_pairs
    monkeypatch.setattr(Aligner, "train_on_pairs", lambda self, words: sizes.append(len(words)) or real(self, words))
    assert score(wide, nothing=[""] * 200) == first
    assert sizes == [200]


def test_a_system_against_its_own_copy(wide):
    lines = [target for _, target in read_pairs(wide / "train")][:200]
    copy = score(wide, one=lines, copy=lines)["systems"][1]
    assert copy["sign_test_p"] == 1
    assert copy["differences"] == {key: {"value": 0, "interval": [0, 0], "p": 1} for key in ("bleu", "chrf", "alf")}


def test_two_hypotheses_for_one_reference_are_refused(tmp_path):
    write_lines(tmp_path / "ref", ["a b c d"])
    write_lines(tmp_path / "hyp", ["a b c d", "e"])
    done = run_cli("score", "--src=de", "--tgt=en", "--ref", tmp_path / "ref", "--hyp", tmp_path / "hyp")
    assert (done.returncode, done.stdout) == (2, b"")
    assert done.stderr.decode() == f"longtail: {tmp_path}/hyp has 2 lines but {tmp_path}/ref has 1; they must match\n"


def test_files_saved_another_way_score_the_same(tmp_path):
    (tmp_path / "ref").write_bytes("\ufeffun cafe\u0301 noir ici\r\nb\r\n\r\n".encode())
    (tmp_path / "hyp").write_bytes("un café noir ici\nb".encode())
    result = longtail.score(src="de", tgt="fr", ref=tmp_path / "ref", hyp=[tmp_path / "hyp", tmp_path / "hyp"])
    assert [(one["name"], round(one["bleu"]), one["alf"]) for one in result["systems"]] == [
        ("hyp", 100, None),
        ("hyp (2)", 100, None),
    ]


@pytest.mark.parametrize(("language", "tokenizer"), [("zh-CN", "zh"), ("JA", "char"), ("de", "13a")])
def test_the_languages_tokenizer_is_chosen_and_shown(language, tokenizer):
    result = longtail.score(src="en", tgt=language, ref={"ref": ["今天天气很好啊"]}, hyp={"hyp": ["今天天气很好吗"]})
    assert f"tok:{tokenizer}|" in result["bleu_signature"]
    assert (result["systems"][0]["bleu"] > 70) == (tokenizer != "13a")


def test_several_references_and_the_papers_tokens():
    texts = {"src": "en", "tgt": "de", "hyp": {"hyp": ["Ein rotes T-Shirt liegt dort."]}}
    two = longtail.score(ref={"a": ["Nein."], "b": ["Ein rotes T-Shirt liegt dort."]}, **texts)
    assert (round(two["systems"][0]["bleu"]), two["bleu_signature"][:8]) == (100, "nrefs:2|")
    paper = longtail.score(
        ref={"a": ["ein rotes V-Shirt liegt dort."]}, tokenizer="moses-compounds", lowercase=True, **texts
    )
    assert paper["systems"][0]["bleu"] == pytest.approx(100 * (7 / 8 * 5 / 7 * 3 / 6 * 2 / 5) ** 0.25)
    assert "case:lc|eff:no|tok:moses-compounds" in paper["bleu_signature"]


def test_a_model_is_scored_by_its_output_and_its_probabilities(finished, corpus):
    out, report = finished
    models = [out / report["models"]["teacher"], out]
    asked = {
        "src": "xa",
        "tgt": "xb",
        "ref": corpus / "test.xb",
        "source": corpus / "test.xa",
        "train": corpus / "train",
    }
    teacher, student = longtail.score(model=models, **asked)["systems"]
    assert teacher["lexical_probability"] == report["tests"][0]["systems"]["teacher"]["lexical_probability"]
    assert teacher["lexical_probability"]["all"] > 50
    assert student["bleu"] == report["tests"][0]["systems"]["student"]["bleu"]
    assert "lexical_probability" not in student


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train": "a", "source": None}, "need --source"),
        ({"hyp": ()}, "--hyp"),
        ({"buckets": "tset"}, "did you mean"),
        ({"html": "test.xa"}, "is an input"),
    ],
)
def test_mistakes_are_named(corpus, monkeypatch, changes, message):
    monkeypatch.chdir(corpus)
    with pytest.raises(InputError, match=message):
        longtail.score(**{"src": "xa", "tgt": "xb", "ref": "test.xb", "hyp": "test.xb", "source": "test.xa"} | changes)


def test_scoring_and_aligning_import_no_torch(corpus, tmp_path):
    write_pairs(tmp_path / "one", read_pairs(corpus / "test"))
    code = (
        "import sys; from longtail.cli.commands import app\n"
        "for line in sys.argv[1:]: app([*line.split(), '--src=xa', '--tgt=xb'], standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    commands = [
        "score --ref one.xb --hyp one.xb --source one.xa --train one --html page.html",
        "align --corpus one",
        "analyze --train one",
    ]
    done = subprocess.run([sys.executable, "-c", code, *commands], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "100.0  100.0  100.0" in done.stdout
    assert "proxy precision" in done.stdout


@needs_shared
@pytest.mark.parametrize("pair", ["de-en", "en-zh"])
def test_the_official_wmt22_scores(pair):
    folder, (src, tgt) = SHARED / "wmt22-systems" / pair, pair.split("-")
    outputs = sorted(folder.glob("hyp-*"))
    done = run_cli(
        "score",
        "--json",
        "--src",
        src,
        "--tgt",
        tgt,
        "--ref",
        folder / f"ref-A.{tgt}.xz",
        *(f"--hyp={one}" for one in outputs),
    )
    official = {(row[1], row[4]): float(row[5]) for row in map(str.split, list(read_lines(folder / "scores.tsv"))[1:])}
    for system, path in zip(json.loads(done.stdout)["systems"], outputs, strict=True):
        name = path.name.removeprefix("hyp-").split(".")[0]
        assert [system["bleu"], system["chrf"]] == pytest.approx(
            [official[name, "bleu-A"], official[name, "chrf-A"]], abs=1e-9
        )
