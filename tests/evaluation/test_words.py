from collections import Counter

import numpy as np
import pytest

from longtail.evaluation.lexical import LexicalChoice, LexicalTest
from longtail.evaluation.output import WordUsage, count_numbers
from longtail.evaluation.significance import run_bootstrap
from longtail.evaluation.training_statistics import compute_rare_limit

COUNTS = Counter({"the": 100, "of": 90, "and": 80, "in": 70, "dog": 9, "cat": 9, "owl": 2, "yak": 1, "gnu": 1})


def make_choices(*rows):
    return [LexicalChoice(line, word, gold, 0) for line, word, gold in rows]


def test_a_copy_of_a_word_is_consumed():
    test = LexicalTest(make_choices((0, "the", "die"), (0, "of", "die"), (1, "the", "die")), COUNTS)
    assert test.compute_hits(["Die, der", "die die"]).tolist() == [1, 0, 1]


def test_occurrences_are_averaged_before_words_and_buckets_are_thirds():
    test = LexicalTest(
        make_choices(*((0, word, "x") for word in ("the", "the", "the", "the", "dog", "cat", "owl", "yak", "new"))),
        COUNTS,
    )
    values = np.array([1, 1, 1, 0, 0, 1, 1, 1, 0])
    # "cat" and "dog" tie, and are sorted alphabetically.
    assert test.compute_accuracy(values) == {"all": 62.5, "high": 87.5, "medium": 50, "low": 50}
    assert test.count_buckets()["buckets"]["high"] == {"types": 2, "tokens": 5, "most_seen": 100}
    assert test.compute_accuracy_by_frequency(values) == [0, 100, 100, 50, None, None, 75, None]
    assert test.compute_resampled_alf(values, np.array([3.0])) == 50


def test_thirds_of_the_training_words_may_leave_a_bucket_undefined():
    test = LexicalTest(make_choices((0, "and", "x"), (0, "owl", "x"), (0, "new", "x")), COUNTS, "training")
    assert test.compute_accuracy(np.array([1, 1, 0])) == {"all": 66.67, "high": 100, "medium": None, "low": 50}


@pytest.mark.parametrize(
    ("counts", "limit"), [({"a": 90, "b": 6, "c": 4}, 89), ({"a": 89, "b": 7, "c": 4}, 6), ({"a": 1}, 1)]
)
def test_rare_words_are_at_most_a_tenth_of_the_text(counts, limit):
    assert compute_rare_limit(Counter(counts)) == limit


def test_unseen_and_invented_words_are_not_rare_ones():
    usage = WordUsage(["Quorvath und"], [["the owl, a gnu"], ["an emu"]], (Counter({"hund": 1}), COUNTS), rare_limit=2)
    scores = usage.measure_words(["The owl yak quorvath emu hund owlk owlk!"])
    assert scores == {"rare_share": 25, "unseen_share": 62.5, "invented_words": 2, "rare_recall": 50}


@pytest.mark.parametrize(
    ("source", "reference", "output", "counts"),
    [
        ("Pay 4.400.117 by 2031.", "4,400,117 2031", "4 400 117 ２０３１", (2, 0, 0)),
        ("Pay 4.400.117 by 2031.", "4,400,117 2031", "4,400,171", (0, 1, 1)),
        ("2 dogs at 5 pm", "Zwei Hunde um 17 Uhr", "Hunde", (0, 0, 0)),
        ("1.5 m", "1,5 m", "15 m", (0, 1, 0)),
        ("3.5 mg at -5 C", "3,5 mg bei −5 C", "5,3 mg bei 5 C", (0, 2, 0)),
        ("1,234.5 on pages 3-4", "1.234,5 auf 3–4", "1234,5 auf 3 bis 4", (3, 0, 0)),
        ("7 and 7", "7 und 7", "7", (1, 0, 1)),
    ],
)
def test_numbers_that_the_reference_keeps(source, reference, output, counts):
    assert tuple(count_numbers([source], [[reference]], [output]).values()) == counts


def test_resampled_alf_is_centred_on_alf():
    words = [f"once{n}" for n in range(100)] + [f"often{n % 100}" for n in range(500)]
    test = LexicalTest(make_choices(*((line, word, "x") for line, word in enumerate(words))), COUNTS, "training")
    hits = np.array([word.startswith("often") for word in words], float)
    assert run_bootstrap([lambda weights: test.compute_resampled_alf(hits, weights)], 600, 1).mean() == pytest.approx(
        50, abs=0.5
    )


def test_a_test_set_without_links_has_no_accuracy():
    assert set(LexicalTest([], COUNTS).compute_accuracy(np.zeros(0)).values()) == {None}
