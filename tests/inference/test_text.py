import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longtail.decoding.arrays import Hypothesis
from longtail.inference.text import LENGTH_SLACK, Engine, TextTranslator
from longtail.text.lines import normalize_whitespace
from longtail.text.vocabulary import EOS, MAX_SENTENCE_TOKENS, train_vocabulary

WORDS = "one two three four five six seven eight nine"
VOCABULARY = train_vocabulary([WORDS] * 20, 20, 400, seed=1)


def create_translator(transform, calls=None):
    def search(source, max_lengths):
        if calls is not None:
            calls.append((source, max_lengths))
        return [Hypothesis(transform(row[row > EOS].tolist()), -0.5, 1) for row in source]

    return TextTranslator(Engine(search, batch_tokens=16), VOCABULARY, length_ratio=2.0)


def get_texts(translations):
    return [translation.text for translation in translations]


def to_byte_tokens(data):
    return [VOCABULARY.tokens.index(f"<0x{byte:02X}>") for byte in data]


@given(st.lists(st.lists(st.sampled_from(WORDS.split()), max_size=9).map(" ".join)), st.sampled_from([None, 1, 3]))
def test_lines_keep_their_order(lines, batch_size):
    assert create_translator(list).translate_corpus_lines(lines, batch_size) == lines


def test_a_model_cannot_add_lines_or_broken_bytes():
    assert get_texts(
        create_translator(lambda token_ids: to_byte_tokens(b"a\nb\rc\xe2\x80\xa8d\xe2")).translate(["one"])
    ) == ["a b c d"]
    assert get_texts(create_translator(list).translate(["1\n2", "3\u20284"])) == ["1 2", "3 4"]


def test_lines_without_letters_pass_through():
    lines, calls = ["7", "-", "▾", "", "   ", "." * 40], []
    assert get_texts(create_translator(lambda token_ids: to_byte_tokens(b"invented"), calls).translate(lines)) == lines
    assert not calls


def test_real_input_never_gives_an_empty_line():
    blank = create_translator(lambda token_ids: to_byte_tokens(b" \n"))
    assert blank.translate_corpus_lines(["one two"]) == [""]
    assert get_texts(blank.translate(["one two"])) == ["one two"]


def test_length_limits_are_per_sentence():
    calls = []
    create_translator(list, calls).translate(["one", WORDS], batch_size=2)
    assert calls[0][1].tolist() == [18 + LENGTH_SLACK, 2 + LENGTH_SLACK]


@pytest.mark.parametrize("line", [normalize_whitespace("unseen " * 800) + " nine", "x" * 3000])
def test_a_very_long_line_is_translated_in_chunks_and_keeps_its_tail(line):
    calls = []
    (output,) = get_texts(create_translator(list, calls).translate([line]))
    assert output == line if " " in line else output.replace(" ", "") == line
    assert max(source.shape[1] for source, _ in calls) <= MAX_SENTENCE_TOKENS + 1


def test_confidence_is_the_geometric_mean_and_zero_for_a_blank_hypothesis():
    translated, bypassed = create_translator(list).translate(["one two", "7"])
    (blank,) = create_translator(lambda token_ids: to_byte_tokens(b" ")).translate(["one two"])
    assert [translated.confidence, bypassed.confidence, blank.confidence] == pytest.approx([math.exp(-0.5), 1, 0])
