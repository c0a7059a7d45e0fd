import pytest
from toy import LANGUAGES, SHARED, build_quick_config, needs_shared, read_pairs, write_pairs

import longtail
from longtail import InputError
from longtail.corpus.files import Corpus
from longtail.teachers.imported import TranslationFiles, import_translations
from longtail.text.lines import read_lines, write_lines


@pytest.fixture
def train_pairs(corpus):
    return read_pairs(corpus / "train")


@pytest.fixture
def run_import(tmp_path):
    """Import `lines`, or the prefix `provided`, for a corpus of which cleaning kept `cleaned`."""

    def run_import(original, lines=None, cleaned=None):
        provided = tmp_path / "given"
        if lines is not None:
            write_lines(provided := tmp_path / "llm.txt", lines)
        corpora = write_pairs(tmp_path / "original", original), write_pairs(tmp_path / "cleaned", cleaned or original)
        import_translations(
            TranslationFiles.find(provided, *LANGUAGES), *corpora, Corpus.at(tmp_path / "made", LANGUAGES)
        )
        return read_pairs(tmp_path / "made")

    return run_import


def test_lines_follow_the_corpus_as_given_or_as_cleaned(run_import):
    original = [("a", "A"), ("", "B"), ("c", "C"), ("a", "A"), ("d", "D"), ("e", "E")]
    cleaned, expected = [("a", "A"), ("d", "D"), ("e", "E")], [("a", "one"), ("e", "six")]
    assert run_import(original, ["one", "two", "three", "four", " ", "six", "", ""], cleaned) == expected
    assert run_import(original, ["one", "", "six"], cleaned) == expected


@pytest.mark.parametrize("count", [599, 601])
def test_another_number_of_lines_is_refused(run_import, train_pairs, count):
    with pytest.raises(InputError, match=rf"llm\.txt has {count} lines but .*original\.xa has 600"):
        run_import(train_pairs, [target for _, target in train_pairs * 2][:count])


def test_other_sources_are_refused_by_line(run_import, train_pairs, tmp_path):
    write_pairs(tmp_path / "given", [*train_pairs[:9], ("another line", train_pairs[9][1]), *train_pairs[10:]])
    with pytest.raises(InputError, match=r"line 10 of .* has 'another line'"):
        run_import(train_pairs)


def test_the_untranslated_source_is_refused(run_import, train_pairs):
    with pytest.raises(InputError, match="mostly a copy"):
        run_import(train_pairs, [source for source, _ in train_pairs])


def shift_lines(lines, start, end):
    return [*lines[:start], *lines[start + 1 : end], "filler", *lines[end:]]


def test_shifted_lines_are_refused_with_their_line_numbers(run_import, train_pairs):
    with pytest.raises(InputError, match=r"from about line (29\d|30\d) to (34\d|35\d)"):
        run_import(train_pairs, shift_lines([target for _, target in train_pairs], 300, 350))


def test_good_translations_pass_where_the_references_have_shifted(run_import, train_pairs):
    sources, targets = zip(*train_pairs, strict=True)
    assert run_import(list(zip(sources, shift_lines(targets, 300, 350), strict=True)), targets) == train_pairs


@needs_shared
@pytest.mark.parametrize(("pair", "name"), [("de-en", "LT22"), ("en-zh", "Online-G")])
def test_real_systems_pass_and_fail_once_shifted(run_import, pair, name):
    files = (next((SHARED / "wmt22-systems" / pair).glob(f"{stem}.*")) for stem in ("source", "ref-A", f"hyp-{name}"))
    source, reference, system = (list(read_lines(path)) for path in files)
    original = list(zip(source, reference, strict=True))
    assert len(run_import(original, system)) >= len(system) - 1  # LT22 left one line untranslated
    with pytest.raises(InputError, match="does not translate the same lines"):
        run_import(original, shift_lines(system, 1000, 1040))


def test_what_distill_wrote_is_taken_with_its_line_numbers(finished, train_pairs, run_import, tmp_path):
    original = [*train_pairs[:5], ("", "x"), *train_pairs[5:9]]
    write_pairs(tmp_path / "text", original)
    longtail.distill(finished[0], tmp_path / "text", tmp_path / "out")
    for path in (tmp_path / "out").glob("train.*"):
        path.rename(tmp_path / f"given{path.suffix}")
    assert run_import(original, cleaned=train_pairs[:9]) == read_pairs(tmp_path / "given")


def test_a_run_on_given_translations_trains_no_teacher(corpus, train_pairs, tmp_path):
    write_lines(tmp_path / "f.txt", [target.upper() for _, target in train_pairs])
    write_lines(tmp_path / "b.txt", [source.upper() for source, _ in train_pairs])
    out = tmp_path / "run"
    report = longtail.run(
        build_quick_config(corpus, out, forward_data=tmp_path / "f.txt", reverse_data=tmp_path / "b.txt")
    )
    assert list(report["training"]) == ["student"]
    distilled = {name: read_pairs(out / entry["folder"] / "train") for name, entry in report["distilled"].items()}
    assert distilled == {
        "forward": [(x, y.upper()) for x, y in train_pairs],
        "reverse": [(x.upper(), y) for x, y in train_pairs],
    }


def test_a_services_error_message_is_refused(run_import, train_pairs):
    with pytest.raises(InputError, match="has 'Error 429' for 30 different lines"):
        run_import(
            train_pairs, [target if index % 20 else "Error 429" for index, (_, target) in enumerate(train_pairs)]
        )


def test_a_sentence_that_came_back_untranslated_is_dropped(run_import, train_pairs):
    long_index = next(index for index, (source, _) in enumerate(train_pairs) if len(source.split()) > 3)
    assert (
        run_import(train_pairs, [pair[index != long_index] for index, pair in enumerate(train_pairs)])
        == train_pairs[:long_index] + train_pairs[long_index + 1 :]
    )


def test_numbered_lines_may_follow_the_cleaned_corpus(run_import, train_pairs, tmp_path):
    write_pairs(tmp_path / "given", train_pairs[:9])
    write_lines(tmp_path / "given.lines", map(str, range(1, 10)))
    assert run_import([train_pairs[0], *train_pairs[:9]], cleaned=train_pairs[:9]) == train_pairs[:9]
