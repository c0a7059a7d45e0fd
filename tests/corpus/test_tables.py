"""A table's columns are certain, or the table is refused with the cause."""

import gzip
import io
import json

import pyarrow
import pyarrow.parquet
import pytest
from formats import archive, delimited, save, workbook

from longtail import InputError
from longtail.corpus.files import find_text
from longtail.corpus.reading import open_corpus
from longtail.corpus.units import DropReason

PAIRS = [("Save", "Speichern"), ("Open the file", "Datei öffnen"), ("Yes, please", "Ja, bitte"), ("Help", "Hilfe")]
SWAPPED = [pair[::-1] for pair in PAIRS]
LONG_PAIRS = [(f"A dog {'runs ' * (n % 7)}{n}", f"Ein Hund {'rennt ' * (n % 7)}{n}") for n in range(1200)]
EN_DE, ROLES, FRENCH = ("en", "de"), ("Source", "Target"), ("The cat sleeps.", "Le chat dort.")


def format_tsv(*rows, terminator="\n"):
    return "".join("\t".join(row) + terminator for row in rows)


@pytest.fixture
def read_pairs(tmp_path):
    def read_pairs(name, content, languages=EN_DE, **options):
        return list(open_corpus(save(tmp_path, {name: content}), languages, **options))

    return read_pairs


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("values", [("Main menu", "Dialog", "Main menu", "Dialog"), ("A note", "", "", "")])
def test_three_text_columns_in_a_short_table_are_refused(read_pairs, index, values):
    rows = [(*pair[:index], value, *pair[index:]) for pair, value in zip(PAIRS, values, strict=True)]
    with pytest.raises(InputError, match=r"columns 1, 2, 3.*--columns"):
        read_pairs("a.tsv", format_tsv(*rows))
    columns = ",".join(str(number) for number in (1, 2, 3) if number != index + 1)
    assert read_pairs("a.tsv", format_tsv(*rows), columns=columns) == PAIRS


def test_a_categorical_column_is_skipped_in_a_long_table(read_pairs):
    rows = [(source, ("noun", "verb")[n % 2], target) for n, (source, target) in enumerate(LONG_PAIRS[:20])]
    assert read_pairs("a.tsv", format_tsv(*rows)) == LONG_PAIRS[:20]


def test_a_mostly_empty_target_column_is_still_a_candidate(read_pairs):
    rows = [(source, f"Note {n}", target if n < 5 else "") for n, (source, target) in enumerate(LONG_PAIRS[:40])]
    with pytest.raises(InputError, match="--columns"):
        read_pairs("a.tsv", format_tsv(*rows))


@pytest.mark.parametrize("extra_cells", [(), ("0.9",)])
def test_a_column_of_keys_is_not_a_language(read_pairs, extra_cells):
    rows = [(f"menu_{n}", target, *extra_cells) for n, (_, target) in enumerate(PAIRS)]
    with pytest.raises(InputError, match="does not have two columns of text"):
        read_pairs("a.tsv", format_tsv(*rows))


def test_chinese_sentences_with_digits_are_not_keys(read_pairs):
    pairs = [(f"House number {n}", f"第{n}号房子") for n in range(30)]
    assert read_pairs("a.tsv", format_tsv(*((*pair, "0.9") for pair in pairs)), ("en", "zh")) == pairs


@pytest.mark.parametrize(
    "header", [("Source", "Target", "Target"), ("Term", "English definition", "German"), ("en", "de", "Deutsch")]
)
def test_a_header_with_several_candidates_for_one_side_is_refused(read_pairs, header):
    with pytest.raises(InputError, match="--columns"):
        read_pairs("a.csv", delimited([header, *((*pair, "x y") for pair in PAIRS)]))


@pytest.mark.parametrize(
    ("first_header", "second_header", "columns"),
    [
        (EN_DE, ("de", "en"), None),
        (EN_DE, ("German", "English"), None),
        (EN_DE, ("DEU", "eng"), None),
        (("English copy", "German copy"), ("German copy", "English copy"), None),
        (ROLES, ("tgt", "src"), None),
        (("Begriff", "Wort"), ("Wort", "Begriff"), "Begriff,Wort"),
    ],
)
def test_a_second_header_reorders_the_columns(read_pairs, first_header, second_header, columns):
    content = delimited([first_header, *LONG_PAIRS, second_header, *SWAPPED, first_header, PAIRS[0]])
    assert read_pairs("a.csv", content, columns=columns) == [*LONG_PAIRS, *PAIRS, PAIRS[0]]


def test_a_second_header_may_add_columns(read_pairs):
    rows = [EN_DE, *PAIRS, ("key", "de", "en"), *(("a_key", *pair) for pair in SWAPPED)]
    assert read_pairs("a.tsv", format_tsv(*rows)) == read_pairs("a.xlsx", workbook(rows)) == PAIRS * 2


@pytest.mark.parametrize(
    ("first_header", "second_header"),
    [
        (EN_DE, ("en", "fr")),
        (EN_DE, ("English", "Français")),
        (EN_DE, ("fr", "de")),
        (EN_DE, ("French", "Spanish")),
        (EN_DE, ROLES),
        (ROLES, ("de", "en")),
        ((), ("de", "en")),
        ((), ("en", "fr")),
    ],
)
def test_a_second_header_with_other_columns_is_refused(read_pairs, first_header, second_header):
    with pytest.raises(InputError, match=r"line 1202: a header .* does not match"):
        read_pairs("a.tsv", format_tsv(first_header, *LONG_PAIRS, second_header, FRENCH))


def test_words_that_resemble_languages_are_data(read_pairs):
    pairs = [*PAIRS, ("German", "Deutsch"), ("English", "Englisch"), ("Source", "Quelle"), ("no", "nein"), ("so", "so")]
    assert read_pairs("a.csv", delimited([EN_DE, *pairs])) == pairs
    rows = [(*EN_DE, "from", "into"), *((*pair, *EN_DE) for pair in pairs)]
    assert read_pairs("a.csv", delimited(rows)) == pairs
    assert read_pairs("a.csv", delimited([EN_DE, *PAIRS, ("it", "es")]), columns="1,2") == [*PAIRS, ("it", "es")]


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize("header", [[EN_DE], []])
def test_cr_ends_the_rows_while_cells_contain_lf(read_pairs, delimiter, header):
    rows = [*header, *PAIRS, ("Two\nlines", "Zwei\nZeilen"), *PAIRS]
    content = "\r".join(delimited([row], delimiter=delimiter).rstrip("\r\n") for row in rows)
    assert read_pairs("a.csv", content) == [*PAIRS, ("Two lines", "Zwei Zeilen"), *PAIRS]


def test_a_cr_inside_a_cell_ends_no_row(read_pairs):
    content = format_tsv(EN_DE, ("Two\rlines", "Zwei\rZeilen"), *PAIRS)
    assert read_pairs("a.tsv", content) == [("Two lines", "Zwei Zeilen"), *PAIRS]


@pytest.mark.parametrize("header", [EN_DE, ()])
@pytest.mark.parametrize("row", [("Name:", "your name", "Name:", "Ihr Name"), ("Name:", "your name", "Ihr Name")])
def test_a_tab_inside_a_cell_is_refused(read_pairs, header, row):
    with pytest.raises(InputError, match=rf"line 1202: {len(row)} cells where 2 are expected.*tab"):
        read_pairs("a.tsv", format_tsv(header, *LONG_PAIRS, row))


def test_unnamed_columns_may_follow_the_header_but_not_precede_it(read_pairs):
    assert read_pairs("a.tsv", format_tsv(EN_DE, *((*pair, "a note") for pair in PAIRS))) == PAIRS
    with pytest.raises(InputError, match="3 cells where 2 are expected"):
        read_pairs("a.tsv", format_tsv(EN_DE, *((str(n), *pair) for n, pair in enumerate(PAIRS))))


@pytest.mark.parametrize(
    "value", ["#N/A", "#VALUE!", "#DIV/0!", "#NAME?", "#NV", "#WERT!", "#¡REF!", "#Н/Д", "Err:502"]
)
def test_a_spreadsheet_error_is_an_empty_cell(tmp_path, value):
    rows = [EN_DE, ("Help", value), ("#1 fan!", "#Fan!")]
    for name, content in (("a.tsv", format_tsv(*rows)), ("a.xlsx", workbook(rows))):
        units = open_corpus(save(tmp_path, {name: content}), EN_DE).units()
        assert [(unit.target, unit.drop_reason) for unit in units] == [
            ("", DropReason.UNTRANSLATED),
            ("#Fan!", DropReason.KEPT),
        ]


@pytest.mark.parametrize(
    ("sheets", "cause", "columns"),
    [
        ({"Sheet": [EN_DE, *PAIRS[:2]], "Part 2": PAIRS[2:]}, "'Part 2' has no header", "1,2"),
        ({"One": PAIRS[:2], "Two": PAIRS[2:]}, "'One' has no header", "1,2"),
        ({"One": [EN_DE, *PAIRS[:2]], "Two": [ROLES, *PAIRS[2:]]}, "but 'Two' does not", "en+Source,de+Target"),
        ({"UI": [ROLES, *PAIRS[:2]], "IT": [ROLES, *PAIRS[2:]]}, "'IT' may or may not", "Source,Target"),
        ({"DE": [ROLES, *PAIRS[:2]], "UI": [ROLES, PAIRS[2]], "SA": [ROLES, PAIRS[3]]}, "'SA' may", "Source,Target"),
    ],
)
def test_an_ambiguous_sheet_is_refused_unless_columns_are_given(read_pairs, sheets, cause, columns):
    with pytest.raises(InputError, match=cause):
        read_pairs("a.xlsx", workbook(**sheets))
    assert read_pairs("a.xlsx", workbook(**sheets), columns=columns) == PAIRS


def test_sheet_titles_select_a_language_only_if_all_name_one(read_pairs):
    notes = [("Read me",), ("Rows", 4)]
    assert read_pairs("a.xlsx", workbook(Notes=notes, DE=[ROLES, *PAIRS[:2]], UI=[ROLES, *PAIRS[2:]])) == PAIRS
    assert read_pairs("a.xlsx", workbook(Notes=notes, Data=PAIRS)) == PAIRS
    by_language = workbook(Notes=notes, FR=[ROLES, FRENCH], DE=[ROLES, *PAIRS])
    assert read_pairs("a.xlsx", by_language) == read_pairs("a.xlsx", by_language, columns="1,2") == PAIRS
    assert read_pairs("a.xlsx", by_language, ("de", "en")) == SWAPPED


def test_escaped_surrogates_in_a_workbook_are_one_character(read_pairs):
    assert read_pairs("a.xlsx", workbook([EN_DE, ("Hi _xD83D__xDE00_", "Hallo")])) == [("Hi 😀", "Hallo")]
    with pytest.raises(InputError, match="row 2: an unpaired surrogate"):
        read_pairs("a.xlsx", workbook([EN_DE, ("Hi _xD83D_", "Hallo")]))


@pytest.mark.parametrize("is_nested", [False, True])
def test_parquet_columns_without_text_are_not_converted(read_pairs, is_nested):
    timestamps = pyarrow.array([1_700_000_000_123_456_789] * len(PAIRS), pyarrow.timestamp("ns"))
    sources, targets = map(pyarrow.array, zip(*PAIRS, strict=True))
    columns = {"en": sources, "de": targets.dictionary_encode(), "created": timestamps}
    if is_nested:
        columns = {"translation": pyarrow.StructArray.from_arrays(list(columns.values()), list(columns))}
    columns["metadata"] = pyarrow.StructArray.from_arrays([timestamps], ["modified"])
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), stream)
    assert read_pairs("a.parquet", stream.getvalue()) == PAIRS


def test_an_sgml_test_set_with_both_directions_is_read_in_the_requested_one(tmp_path):
    names = [f"{role}.{language}" for role in ("src", "ref") for language in ("cs", "de", "en")]
    save(tmp_path, {f"test-deen-{name}.sgm": f'<doc docid="d"><seg id="1">{name}</seg></doc>' for name in names})
    assert list(open_corpus(tmp_path / "test-deen", EN_DE)) == [("src.en", "ref.de")]
    assert list(open_corpus(tmp_path / "test-deen", ("de", "en"))) == [("src.de", "ref.en")]
    assert list(open_corpus(tmp_path / "test-deen-src.de.sgm", EN_DE)) == [("ref.en", "src.de")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", json.dumps(dict(PAIRS), indent=1), "single JSON object"),
        ("a.json", json.dumps(dict(PAIRS)), "single JSON object"),
        ("a.json", json.dumps({"data": [{"en": "a", "de": "b"}]}, indent=1), "single JSON object"),
        ("a.jsonl", json.dumps({"en": "a", "de": "b"}, indent=1) * 2, "several JSON values"),
        ("de.mo", b"\xde\x12\x04\x95\0\0\0\0", "compiled gettext catalog"),
        ("a.docx", archive(**{"word/document.xml": "<document/>"}), "word processor document"),
        ("a.pdf", b"%PDF-1.7\n\xe2\xe3", "PDF"),
        ("a.tar.gz", gzip.compress(b"a\0\0"), "archive"),
        ("a.tbx", "<martif>a, b</martif>", "TBX"),
        ("a.csv", workbook([EN_DE, *PAIRS]), "its own suffix"),
        ("a.tmx", gzip.compress(b"<tmx/>"), "add .gz"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_an_unsupported_file_is_refused_with_its_format(read_pairs, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_pairs(name, content)


def test_monolingual_text_in_a_binary_format_is_refused(tmp_path):
    with pytest.raises(InputError, match="word processor document"):
        find_text(save(tmp_path, {"a.docx": archive(a="b")}), "en")
