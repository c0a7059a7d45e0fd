import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from longtail.text import vocabulary
from longtail.text.vocabulary import MIN_VOCABULARY_SIZE, SPECIAL_TOKEN_COUNT, sample_lines, train_vocabulary

LINES = [f"the small house number {n} is red" for n in range(20)]
VOCABULARY = train_vocabulary(LINES, len(LINES), 32_000, seed=1)


def test_the_size_is_an_upper_bound():
    assert 256 < len(VOCABULARY) < 500
    assert len(VOCABULARY.encode(["the small house"])[0]) == 3


def test_no_subword_is_a_rare_word():
    lines = [*LINES, *["the xylophone is red"] * 12, *["the zebra is small"] * 13]
    tokens = train_vocabulary(lines, len(lines), 32_000, seed=1).tokens
    assert "▁zebra" in tokens
    assert not [token for token in tokens if len(token) > 2 and token in "▁xylophone"]


def test_a_large_corpus_is_sampled_with_the_seed(monkeypatch):
    def generate_lines():
        return (f"word{n} " * 13 for n in range(5000))

    sample = sample_lines(generate_lines(), 5000, 100, seed=1)
    assert len(set(sample)) == 100
    assert sample != list(generate_lines())[:100]
    monkeypatch.setattr(vocabulary, "SAMPLE_LINES", 100)
    first, again, other = (train_vocabulary(generate_lines(), 5000, 400, seed).digest for seed in (1, 1, 2))
    assert first == again != other


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufdd0")))
@example("10² m ½ 好，")
@example("Şoğut 🦉 sleeps.")
@example("a ▁b▁ <s> </s> <mask> <unk> <0x41>")
def test_round_trip(text):
    (token_ids,) = VOCABULARY.encode([text])
    assert VOCABULARY.decode(token_ids) == text
    assert all(token_id >= SPECIAL_TOKEN_COUNT for token_id in token_ids)


@pytest.mark.parametrize("size", [MIN_VOCABULARY_SIZE, 1000])
def test_an_alphabet_larger_than_the_vocabulary(size):
    lines = ["".join(chr(0x4E00 + (7 * n + k) % 3000) for k in range(12)) for n in range(500)]
    trained = train_vocabulary(lines, len(lines), size, seed=1)
    assert len(trained) <= size
    assert [trained.decode(token_ids) for token_ids in trained.encode(lines)] == lines


def test_token_spans_cover_their_characters(data):
    word = data.forward.valid[0][0].split()[1]
    line = f"{word} 好 {word}"
    spans = data.vocabulary.get_token_spans(data.vocabulary.encode([line])[0])
    assert [line[start:end] for start, end in spans if start < end] == [word, "好", "好", "好", word]
