import json

import numpy as np
import pytest
from toy import SHARED, needs_shared, read_pairs, run_cli, write_pairs

import longtail
from longtail import InputError
from longtail.models import autoregressive
from longtail.text.lines import read_lines, write_lines

HANSARD = SHARED / "alignments" / "wpt03-en-fr"
TOY = {"src": "xa", "tgt": "xb"}


def test_one_line_of_links_for_each_pair(corpus, tmp_path):
    write_pairs(tmp_path / "text", [("", "x"), *read_pairs(corpus / "test")[:3]])
    flags = ["--src=xa", "--tgt=xb", "--corpus", tmp_path / "text", "--train", corpus / "train"]
    lines = run_cli("align", *flags, "--words", "--lexicon", tmp_path / "lexicon.tsv").stdout.decode().split("\n")
    assert (lines[0], len(lines)) == ("\tx\t", 5)
    for source, target, links in (line.split("\t") for line in lines[1:4]):
        assert {int(link.split("-")[0]) for link in links.split()} >= set(range(len(source.split()) - 1))
        assert target.endswith(" .")
    header, *entries = (line.split("\t") for line in read_lines(tmp_path / "lexicon.tsv"))
    assert header == ["xa", "xb", "probability", "count"]
    assert len(entries) > 16


def test_given_tokens_are_linked_whatever_they_hold(corpus, tmp_path):
    source, target = read_pairs(corpus / "test")[0]
    write_pairs(tmp_path / "plain", [(source, target)])
    write_pairs(tmp_path / "tokens", [(f"\u3000  {source[:-1]} .", target.replace(" ", "_"))])
    plain, tokens = (
        longtail.align(**TOY, corpus=tmp_path / name, train=corpus / "train", pretokenized=name == "tokens")
        for name in ("plain", "tokens")
    )
    assert {j for _, j in tokens.links[0]} == {0}
    assert min(i for i, _ in tokens.links[0]) >= 1
    assert max(i for i, _ in tokens.links[0]) == max(i for i, _ in plain.links[0]) + 1


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        (["1-1"], "has 1 lines for 2 pairs"),
        (["1-1", "1-3"], "line 2: the link 1-3 lies outside"),
        (["1-1"] * 3, "3 lines"),
    ],
)
def test_gold_links_for_another_text_are_refused(tmp_path, gold, message):
    write_pairs(tmp_path / "text", [("a b c", "d e")] * 2)
    write_lines(tmp_path / "gold", gold)
    with pytest.raises(InputError, match=message):
        longtail.align(**TOY, corpus=tmp_path / "text", gold=tmp_path / "gold")


def test_a_trained_models_attention_agrees_with_the_aligner(finished, corpus):
    counted = longtail.align(**TOY, corpus=corpus / "test", train=corpus / "train", method="union").links
    attended = longtail.align(**TOY, corpus=corpus / "test", model=finished[0]).links
    assert sum(len(one & other) for one, other in zip(attended, counted, strict=True)) > 0.4 * sum(map(len, attended))
    with pytest.raises(InputError, match="need an autoregressive model, not ctc"):
        longtail.align(**TOY, corpus=corpus / "test", model=longtail.Translator(finished[0]).model_directory)


@pytest.mark.parametrize(("shift", "expected"), [(False, {(0, 0), (1, 1), (2, 2)}), (True, {(1, 0), (2, 1), (0, 2)})])
def test_attention_is_read_at_the_right_step_and_never_from_the_end_mark(
    finished, corpus, tmp_path, monkeypatch, shift, expected
):
    def diagonal(model, source, target):
        weights = np.eye(target.shape[1] - 1, source.shape[1])[None]
        weights[..., -1] = 9
        return weights

    monkeypatch.setattr(autoregressive.AutoregressiveModel, "compute_cross_attention", diagonal)
    word = read_pairs(corpus / "train")[0][0].split()[1]  # one piece
    write_pairs(tmp_path / "text", [(f"{word} {word} {word}",) * 2])
    assert longtail.align(**TOY, corpus=tmp_path / "text", model=finished[0], shift=shift).links == [expected]


@needs_shared
@pytest.mark.parametrize(("name", "aer"), [("fast_align", 10.48), ("mgiza", 5.94)])
def test_the_published_alignments(name, aer):
    done = run_cli(
        "align",
        "--src=en",
        "--tgt=fr",
        "--json",
        "--gold",
        HANSARD / "test.gold.xz",
        "--links",
        HANSARD / f"test.{name}.xz",
    )
    assert round(json.loads(done.stdout)["aer"], 2) == aer


@needs_shared
def test_four_thousand_pairs_of_hansard_are_enough(tmp_path):
    for language in ("en", "fr"):
        write_lines(tmp_path / f"train.{language}", list(read_lines(HANSARD / f"train.{language}.xz"))[:4000])
    found = longtail.align(
        src="en",
        tgt="fr",
        corpus=HANSARD / "test",
        train=tmp_path / "train",
        gold=HANSARD / "test.gold.xz",
    )
    assert found.scores["aer"] < 9
