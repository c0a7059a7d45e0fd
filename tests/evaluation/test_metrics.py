import pytest

from longtail import InputError
from longtail.evaluation.comparison import Comparison, ScoringOptions, System
from longtail.evaluation.metrics import Metric, compute_bleu, compute_chrf


def test_bleu_by_hand():
    assert compute_bleu(["a b c d e"], ["a b c d x"], "de") == pytest.approx(
        100 * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25
    )


def test_unequal_counts_are_refused():
    with pytest.raises(InputError, match="2 translations for 1 references"):
        compute_chrf(["a", "b"], ["a"])


@pytest.mark.parametrize(("language", "tokenizer"), [("zh", "zh"), ("zh-TW", "zh"), ("JA", "char")])
def test_languages_without_spaces_get_their_tokenizer(language, tokenizer):
    metric = Metric.create_bleu([["我们明天一起去电影院"]], language)
    assert f"tok:{tokenizer}" in metric.signature
    assert metric.score(["我们明天一起去图书馆"]) > 50


def test_tokenized_bleu_splits_compounds_and_sacrebleu_does_not():
    comparison = Comparison(
        [["Ein rotes V-Shirt liegt dort."]], "de", ScoringOptions(adds_tokenized_bleu=True), None, None
    )
    scores = comparison.compare_systems({"new": System(["Ein rotes T-Shirt liegt dort."])}, "new")["systems"]["new"]
    assert scores["tokenized_bleu"] == pytest.approx(100 * (7 / 8 * 5 / 7 * 3 / 6 * 2 / 5) ** 0.25)
    assert scores["bleu"] == pytest.approx(100 * (5 / 6 * 3 / 5 * 1 / 4 * 0.5 / 3) ** 0.25)


def test_tokenized_bleu_is_omitted_for_a_language_without_spaces():
    comparison = Comparison([["我们明天一起去电影院"]], "zh", ScoringOptions(adds_tokenized_bleu=True), None, None)
    assert "tokenized_bleu" not in comparison.compare_systems({"new": System(["我们"])}, "new")["systems"]["new"]
