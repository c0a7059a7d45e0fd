import pytest
from toy import LANGUAGES, write_pairs

from longtail import InputError
from longtail.corpus import tokens
from longtail.corpus.prepared import PreparedCorpus, prepare
from longtail.corpus.tokens import TokenArray

PAIRS = [(f"source sentence {n}", f"target sentence {n}") for n in range(200)]


def prepared(folder, pairs, valid=None, test=None, most=None):
    (folder / "out").mkdir(parents=True)
    valid = valid and write_pairs(folder / "valid", valid)
    prepare(
        write_pairs(folder / "train", pairs), valid, {"test": test} if test else {}, LANGUAGES, folder / "out", most
    )
    return PreparedCorpus(folder / "out")


def test_evaluation_sentences_leave_the_training_data(tmp_path):
    valid = [PAIRS[0], ("another source", PAIRS[1][1])]
    corpus = prepared(tmp_path, PAIRS, valid, test=[(PAIRS[2][0].upper(), "any reference")])
    assert list(corpus.train) == PAIRS[3:]
    assert corpus.counts == {"read": 200, "kept": 197, "dropped": {"overlap_valid": 2, "overlap_test": 1}}


def test_a_larger_sample_holds_a_smaller_one_and_shares_its_held_out_sets(tmp_path):
    small, large, whole = (prepared(tmp_path / str(most), PAIRS, most=most) for most in (20, 90, 999))
    assert [own.size for own in (small, large, whole)] == [20, 90, 180]
    assert set(small.train) < set(large.train) < set(whole.train)
    assert list(small.train) != list(whole.train)[:20]
    assert (list(small.valid), small.tests()) == (list(whole.valid), whole.tests())
    assert small.counts["dropped"]["not_sampled"] == 160
    assert whole.fingerprint == prepared(tmp_path / "all", PAIRS).fingerprint


def test_missing_sets_are_held_out(tmp_path):
    twice = PAIRS + [(source, target + " again") for source, target in PAIRS]
    corpus = prepared(tmp_path, twice)
    parts = [{source for source, _ in part} for part in (corpus.train, corpus.valid, corpus.tests()["held-out"])]
    assert [len(part) for part in parts] == [160, 20, 20]
    assert len(set.union(*parts)) == 200
    assert corpus.size + sum(corpus.counts["dropped"].values()) == 400


def test_only_the_missing_set_is_held_out(tmp_path):
    corpus = prepared(tmp_path, PAIRS, test=[("a b", "c d")])
    assert corpus.counts["dropped"] == {"held_out_valid": 10}
    assert corpus.tests() == {"test": [("a b", "c d")]}


@pytest.mark.parametrize(("pairs", "valid", "cause"), [([], None, "0 of 0"), (PAIRS, PAIRS, "overlap valid")])
def test_nothing_left_to_train_on(tmp_path, pairs, valid, cause):
    with pytest.raises(InputError, match=cause):
        prepared(tmp_path, pairs, valid)


def test_token_arrays_give_back_each_sentence(tmp_path, data, monkeypatch):
    monkeypatch.setattr(tokens, "_CHUNK_LINES", 7)
    lines = [source for source, _ in data.forward.valid]
    array, expected = TokenArray.write(tmp_path / "side", lines, data.vocabulary.encode), data.vocabulary.encode(lines)
    assert [array[line].tolist() for line in range(len(array))] == expected
    assert array.get_lengths().tolist() == list(map(len, expected))
