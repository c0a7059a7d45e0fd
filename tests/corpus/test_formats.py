import gzip

import pytest
from formats import WRITERS, archive, delimited, save, tmx, workbook, xliff1, xliff2
from hypothesis import given, settings
from hypothesis import strategies as st
from toy import SHARED, needs_shared

from longtail import InputError
from longtail.corpus.reading import open_corpus
from longtail.corpus.units import DropReason
from longtail.text.lines import normalize_corpus_line

PAIRS = [
    ("A dog runs, fast.", "Ein Hund rennt; schnell."),
    ('Say "hi" & <b>go</b>', "Sag „hallo“"),
    ("Save", "Speichern"),
]
TEXT = st.text(st.sampled_from([*"ab ä好🦉,;|\"'\\<>&%#\t\n\u2028"]), max_size=12).map("Q{}z".format)


@pytest.fixture
def read(tmp_path):
    def read(name, content, languages=("en", "de"), **flags):
        return list(open_corpus(save(tmp_path, {name: content}), languages, **flags))

    return read


@pytest.mark.parametrize("writer", WRITERS)
@settings(max_examples=12)
@given(pairs=st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=5))
def test_every_format_gives_back_its_pairs_either_way(writer, tmp_path_factory, pairs):
    path = save(tmp_path_factory.mktemp("format"), WRITERS[writer](pairs))
    expected = [(normalize_corpus_line(source), normalize_corpus_line(target)) for source, target in pairs]
    assert list(open_corpus(path, ("en", "de"))) == expected
    if writer != "flat parquet":  # which names no language
        assert list(open_corpus(path, ("German", "en-US")).swapped()) == expected


@pytest.mark.parametrize("writer", [name for name in WRITERS if name not in ("moses", "zipped tmx")])
def test_every_format_may_be_compressed(writer, tmp_path):
    files = WRITERS[writer](PAIRS).items()
    packed = {f"{name}.gz": gzip.compress(own if isinstance(own, bytes) else own.encode()) for name, own in files}
    assert list(open_corpus(save(tmp_path, packed), ("en", "de"))) == PAIRS


@pytest.mark.parametrize("writer", WRITERS)
@settings(max_examples=10)
@given(cut=st.floats(0, 0.99), junk=st.binary(max_size=3))
def test_a_damaged_file_is_read_or_refused_by_name(writer, tmp_path_factory, cut, junk):
    path = save(tmp_path_factory.mktemp("damaged"), WRITERS[writer](PAIRS))
    data = path.read_bytes()
    path.write_bytes(data[: int(cut * len(data))] + junk + data[int(cut * len(data)) + 9 :] * bool(junk))
    try:
        assert len(list(open_corpus(path, ("en", "de")))) <= len(PAIRS) + 1
    except InputError as error:
        assert str(path.parent) in str(error)


@pytest.mark.parametrize("writer", [name for name in WRITERS if name != "flat parquet"])
def test_other_languages_are_refused_with_what_is_there(writer, tmp_path):
    with pytest.raises(InputError, match=r"(?i)(de|German).*--src and --tgt"):
        list(open_corpus(save(tmp_path, WRITERS[writer](PAIRS)), ("es", "it")))


def test_quotes_between_tabs_are_text(read):
    rows = [('"Stop, he said', "Halt"), ('a 5" nail', 'ein Nagel"'), ('"Go"', '"Geh"'), ("end", "Ende")]
    body = "".join(f"{x}\t{y}\t0.9\n" for x, y in rows)
    assert read("a.tsv", body) == read("a.tsv", "en\tde\tscore\n" + body) == rows
    assert read("a.tsv", '"Go"\t"Geh"\nend\tEnde\n') == rows[2:]


def test_a_spreadsheets_quotes_between_tabs_are_not(read):
    rows = [('Say "hi"', "zwei\nZeilen"), ("a", "b")]
    assert read("a.txt", delimited(rows, delimiter="\t")) == [('Say "hi"', "zwei Zeilen"), ("a", "b")]
    assert read("a.tsv", 'a\tb\n"c\td"\te\nf\tg\n') == [("a", "b"), ("c d", "e"), ("f", "g")]


def test_without_a_header_the_name_or_the_script_gives_the_order(read):
    assert read("tm.de-en.tsv", "Ein Hund\tA dog\n") == [("A dog", "Ein Hund")]
    assert read("tm.tsv", "一只狗\tA dog\n", ("en", "zh")) == [("A dog", "一只狗")]
    assert read("tm.tsv", "Der Hund und du\tThe dog and you\r" * 2) == [("The dog and you", "Der Hund und du")] * 2
    assert read("tm.txt", "A dog ||| Ein Hund\n") == [("A dog", "Ein Hund")]
    with pytest.raises(InputError, match="en and fr by its name"):
        read("tm.en-fr.tsv", "A dog\tUn chien\n")


def test_columns_of_keys_and_notes_are_passed_over_and_a_third_language_is_ambiguous(read):
    pairs = [("a dog " * (n % 7 + 1) + f"x {n}", "ein Hund " * (n % 7 + 1) + f"y {n}") for n in range(30)]
    rows = [(f"key_{n}", "note " * (n % 2 + 1) + f"by {n}", x, y) for n, (x, y) in enumerate(pairs)]
    assert read("a.tsv", "My title\n\n" + delimited(rows, delimiter="\t")) == pairs
    credited = [(f"Licensed under the same terms as all, by {y}", x, y) for x, y in pairs]
    assert read("a.tsv", delimited(credited, delimiter="\t")) == pairs
    three = delimited([(x, x.replace("dog", "chien"), y) for x, y in pairs], delimiter="\t")
    with pytest.raises(InputError, match=r"columns 1, 2, 3.*--columns"):
        read("a.tsv", three)
    assert read("a.tsv", three, columns="1,3") == pairs
    assert read("a.csv", "foo,bar\nEin Hund,A dog\n", columns="bar,FOO") == [("A dog", "Ein Hund")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "en,de\nYes, he does,Ja\n", "line 2: 3 cells"),
        ("a.csv", 'en,de\na,b\n"Stop,Halt\nc,d\n', "line 3.*has to end"),
        ("a.csv", "en,de,German\na,b,c\n", "several columns for de"),
        ("a.csv", "en,de-AT,de-CH\na,b,c\n", "de-AT and de-CH.*--tgt de-AT"),
        ("a.csv", "en,de\nGrüße,x\n".encode("cp1252"), "line 2.*--encoding"),
        ("a.txt", "One line, of text.\nAnother line.\nAnd more.\nAnd more.\nEnd.\nEnd.\n", "two columns"),
        ("a.xls", b"\xd0\xcf", "save it as one"),
        ("a.xlsx", "en,de\n", "not a workbook"),
        ("a.jsonl", '{"en": "a", "de": "b"}\n{"en": \n', "line 2"),
        ("a.jsonl", '{"en": "a", "de": "\\ud800"}\n', "surrogate"),
        ("a.zip", archive(**{"a.en": "a\nb\n", "a.de": "a\n"}), "has 2 lines"),
        ("a.tmx", tmx({"en": "a"}, {"de": "b"}), "nothing in both"),
        ("a-src.en.sgm", "<srcset></srcset>", "ref is not beside it"),
    ],
)
def test_refusals_name_their_cause(read, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(name, content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(read, tmp_path, encoding):
    assert read("a.tsv", "Greetings\tGrüße\r\n".encode(encoding), encoding=encoding) == [("Greetings", "Grüße")]
    save(tmp_path, {"b.English.txt": "a\n".encode(encoding), "b.deu": "ü\n".encode(encoding)})
    assert list(open_corpus(tmp_path / "b", ("en", "de"), encoding)) == [("a", "ü")]


def test_an_exact_locale_wins_however_late_it_comes(read):
    units = [{"en": "a", "pt": "bare"}] * 1500 + [{"en": "b", "pt-BR": "exact", "pt-PT": "other"}]
    assert read("a.tmx", tmx(*units), ("en", "pt-BR")) == [("b", "exact")]
    assert len(read("a.tmx", tmx(*units), ("en", "pt"), columns="en,pt-BR+pt")) == 1501


def test_every_sheet_with_the_languages_is_read(read):
    sheets = [("en", "de"), ("a", "b")], [("en", "fr"), ("x", "y")], [("de", "en"), (2, "c")]
    assert read("a.xlsx", workbook(*sheets)) == [("a", "b"), ("c", "2")]


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        ('Click <bpt i="1">{\\b </bpt>he<hi>re</hi><ept i="1">}</ept>.', "Click here."),
        ("One<ph>&lt;br/&gt;</ph>two<it pos='begin'>&lt;i&gt;</it>!", "One two!"),
        ('Hi <ph>%s</ph>, <g id="1">see</g> <x id="2" equiv-text="{{n}}"/>', "Hi %s, see {{n}}"),
        ("Two\n  lines &amp; <![CDATA[<more>]]>", "Two lines & <more>"),
    ],
)
def test_inline_markup(read, segment, text):
    other = "<alt-trans><target>z</target></alt-trans>"
    unit = f"<trans-unit><source>{segment}</source><target>b</target>{other}</trans-unit>"
    assert read("a.tmx", tmx({"en": segment, "de": "b"})) == read("a.xlf", xliff1(unit)) == [(text, "b")]


def test_untranslated_and_fuzzy_units_are_marked_with_their_lines(tmp_path):
    def drop_reasons(name, content):
        units = open_corpus(save(tmp_path, {name: content}), ("en", "de")).units()
        return [(unit.line, unit.drop_reason) for unit in units]

    kept, untranslated, fuzzy = DropReason.KEPT, DropReason.UNTRANSLATED, DropReason.FUZZY
    targets = "<target>b</target>", "", '<target state="new">a</target>', '<target state="needs-review-l10n">b</target>'
    units = "\n".join(f"<trans-unit><source>a</source>{target}</trans-unit>" for target in targets)
    assert drop_reasons("a.xlf", xliff1(units)) == [(3, kept), (4, untranslated), (5, untranslated), (6, fuzzy)]
    segments = (
        f'<segment state="{state}"><source>a</source><target>b</target></segment>' for state in ("final", "initial")
    )
    assert drop_reasons("b.xlf", xliff2("".join(segments))) == [(2, kept), (2, fuzzy)]
    po = 'msgid "a"\nmsgid_plural "as"\nmsgstr[0] "b"\nmsgstr[1] ""\n\n'
    po += '#, fuzzy\nmsgid "c"\nmsgstr "d"\n\n#~ msgid "e"\n#~ msgstr "f"\n'
    assert drop_reasons("a.po", po) == [(1, kept), (1, untranslated), (7, fuzzy)]


def test_entities_reach_no_file(read, tmp_path):
    (tmp_path / "secret").write_text("secret")
    (tmp_path / "outer.dtd").write_text('<!ENTITY e "secret">')
    unit = {"en": "a &e;", "de": "b"}
    for head in (f'[<!ENTITY e SYSTEM "{tmp_path}/secret">]', f'SYSTEM "{tmp_path}/outer.dtd"'):
        with pytest.raises(InputError, match="entit"):
            read("a.tmx", tmx(unit, head=f"<!DOCTYPE tmx {head}>"))
    assert read("a.tmx", tmx({"en": "a", "de": "b"}, head='<!DOCTYPE tmx SYSTEM "tmx14.dtd">')) == [("a", "b")]


@needs_shared
@pytest.mark.parametrize(
    ("name", "language", "count"),
    [
        ("tico19.en-fr.tmx", "fr", 500),
        ("tatoeba-anki.en-zh.tsv", "zh", 972),
        ("paracrawl.en-fr.tsv", "fr", 300),
        ("wmt16.en-ro.jsonl", "ro", 16),
        ("newssample2021.xml", "ha", 1000),
        ("newstest2016-enfi", "fi", 281),
        ("symfony-validators.en-de.xlf", "de", 116),
        ("focus-ios.en-de.xliff", "de", 258),
        ("django-comments.en-de.po", "de", 67),
    ],
)
def test_real_files(name, language, count):
    pairs = list(open_corpus(SHARED / "formats" / name, ("en", language)))
    assert len(pairs) == count
    assert pairs == list(open_corpus(SHARED / "formats" / name, (language, "en")).swapped())
    assert sum(" the " in source for source, _ in pairs) > 10 * sum(" the " in target for _, target in pairs)
