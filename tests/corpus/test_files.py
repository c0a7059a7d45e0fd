import gzip

import pytest

from longtail import InputError
from longtail.corpus.files import Corpus


def corpus_of(tmp_path, **files):
    for name, text in files.items():
        (tmp_path / name.replace("_", ".")).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Corpus.find(tmp_path / "train", "en", "de")


@pytest.mark.parametrize(("en", "de"), [(1000, 999), (999, 1000), (3, 0)])
def test_unequal_sides_are_refused(tmp_path, en, de):
    with pytest.raises(InputError, match=rf"train\.en has {en} lines but .*train\.de has {de}"):
        list(corpus_of(tmp_path, train_en="a\n" * en, train_de="b\n" * de))


def test_blank_lines_at_the_end_of_one_side_do_not_count(tmp_path):
    assert list(corpus_of(tmp_path, train_en="a\nb\n\n \n", train_de="x\ny")) == [("a", "x"), ("b", "y")]


def test_a_blank_line_that_shifts_one_side_is_refused(tmp_path):
    with pytest.raises(InputError, match="has 3 lines"):
        list(corpus_of(tmp_path, train_en="a\n\nb\n", train_de="x\ny\n"))


def test_sides_may_differ_in_compression_and_letter_case(tmp_path):
    assert list(corpus_of(tmp_path, train_EN="a\n", train_de_gz=gzip.compress(b"x\n"))) == [("a", "x")]


def test_two_files_for_one_side_are_ambiguous(tmp_path):
    with pytest.raises(InputError, match=r"train\.en and .*train\.en\.gz"):
        corpus_of(tmp_path, train_en="a\n", train_en_gz=gzip.compress(b"b\n"), train_de="x\n")


def test_a_missing_side_names_what_is_there(tmp_path):
    with pytest.raises(InputError, match=r"cannot find .*train\.de.*found train\.en, train\.fr"):
        corpus_of(tmp_path, train_en="a\n", train_fr="x\n")
    with pytest.raises(InputError, match="by its prefix"):
        Corpus.find(tmp_path / "train.en", "en", "fr")
