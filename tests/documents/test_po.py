import pytest
from formats import save

from longtail import InputError
from longtail.corpus.formats.po import read_catalog
from longtail.corpus.formats.records import File

PO = """# A comment
msgid ""
msgstr ""
"Language: de\\n"
"Plural-Forms: nplurals=2; plural=n != 1;\\n"

msgid "done"
msgstr ""
"fer"
"tig"

#: a.py:1
#, python-format
msgid ""
"one %s\\n"
"\\t\\"two\\"\\n"
msgstr ""

#. note
msgctxt "menu"
msgid "file"
msgid_plural "files"
msgstr[0] ""
msgstr[1] ""

#~ msgid "old"
#~ msgstr ""
"""
GERMAN, FRENCH, JAPANESE = "nplurals=2; plural=n != 1;", "nplurals=2; plural=n > 1;", "nplurals=1; plural=0;"
RUSSIAN = "nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 ? 1 : 2;"
ARABIC = "nplurals=4; plural=n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : 3;"
PLURAL = '\nmsgid "file"\nmsgid_plural "files"\nmsgstr[0] ""\nmsgstr[1] ""\n'


@pytest.mark.parametrize(("prefix", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_only_empty_entries_change(fill, prefix, newline):
    expected = PO.replace("#, python", "#, fuzzy, python").replace("msgctxt", "#, fuzzy\nmsgctxt")
    expected = expected.replace('msgstr ""\n\n#.', 'msgstr "ONE %s\\n\\t\\"TWO\\"\\n"\n\n#.')
    expected = expected.replace('[0] ""', '[0] "FILE"').replace('[1] ""', '[1] "FILES"')
    content, expected = (prefix + text.replace("\n", newline) for text in (PO, expected))
    assert fill("a.po", content) == fill("b.po", expected) == expected


def test_the_header_need_not_be_first(fill):
    content = 'msgid "a"\nmsgstr "%s"\n\nmsgid ""\nmsgstr "Language: de\\n"\n\n%smsgid "b"\nmsgstr "%s"'
    assert fill("a.po", content % ("", "", "")) == "#, fuzzy\n" + content % ("A", "#, fuzzy\n", "B")


@pytest.mark.parametrize(
    ("msgid", "expected"),
    [
        (r"\033[1m dog \033[0m", r"\033[1m dog \033[0m"),
        (r"\x1b[1;31m dog\a\f\v\b\r\n", r"\x1b[1;31m dog\a\f\v\b\r\n"),
        (r"\33]8;;http://a.b/c\a dog", r"\33]8;;http://a.b/c\a dog"),
        (r"dog \\033 \\\a", r"dog \\033 \\\a"),
        (r"dog \303\251\012\042", r"dog é\n\""),
        ("dog\u2028cat\x1e", "dog\u2028cat\\036"),
    ],
)
def test_escapes_keep_their_value(fill, wrap_model, msgid, expected):
    output = fill("a.po", f'msgid "{msgid}"\nmsgstr ""\n', wrap_model(lambda text: text.replace("dog", "cow")))
    assert output.endswith(f'msgstr "{expected.replace("dog", "cow")}"\n')


def test_markup_may_span_lines(fill):
    text = "{n, plural,\\n one {%s}\\n other {<a\\n class='red house'>%s</a>}\\n}"
    output = fill("a.po", f'msgid "{text % ("# dog", "dogs")}"\nmsgstr ""\n')
    assert output.endswith(f'msgstr "{text % ("# DOG", "DOGS")}"\n')


@pytest.mark.parametrize(
    ("rule", "flag", "singular", "plural", "expected"),
    [
        (GERMAN, "c", "One file", "%d files", ["One file", "%d files"]),
        (FRENCH, "c", "One file", "%d files", ["%d file", "%d files"]),
        (FRENCH, "no-c", "It is a file", "It is {n} files", ["It is {n} file", "It is {n} files"]),
        (FRENCH, "c", "Delete it", "Delete %d files", ["Delete %d files"] * 2),
        (FRENCH, "python", "%(name)s", "%(count)s files", ["%(count)s files"] * 2),
        (FRENCH, "c", "%d file", "%d files", ["%d file", "%d files"]),
        (RUSSIAN, "c", "an hour ago", "%d hours ago", ["%d hour ago", "%d hours ago", "%d hours ago"]),
        (ARABIC, "c", "One file", "%d files", ["%d files", "One file", "%d files", "%d files"]),
        (JAPANESE, "c", "One file", "%d files", ["%d files"]),
        # These singulars would not format with the plural's arguments.
        (GERMAN, "c", "One file in %s", "%d files in %s", ["%d file in %s", "%d files in %s"]),
        (GERMAN, "c", "One file in %2$s", "%1$d files in %2$s", ["%1$d file in %2$s", "%1$d files in %2$s"]),
        (GERMAN, "python", "One file", "%d files", ["%d file", "%d files"]),
    ],
)
def test_each_plural_form_is_right_for_all_its_counts(fill, tmp_path, rule, flag, singular, plural, expected):
    entry = f'#, {flag}-format\nmsgid "{singular}"\nmsgid_plural "{plural}"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    output = fill("a.po", f'msgid ""\nmsgstr "Plural-Forms: {rule}\\n"\n\n{entry}', str)
    assert read_catalog(File(save(tmp_path, {"b.po": output})), None).entries[0].msgstrs == expected


@pytest.mark.parametrize("field", ["", '"Plural-Forms: nplurals=INTEGER; "\n"plural=EXPRESSION;\\n"\n'])
@pytest.mark.parametrize(("language", "expected"), [("pl", ["FILE", "FILES", "FILES"]), ("xb", ["FILE", "FILES"])])
def test_a_template_gets_a_charset_and_the_plural_rule_of_the_model(fill, tmp_path, field, language, expected):
    header = f'msgid ""\nmsgstr ""\n{field}"Content-Type: text/plain; charset=CHARSET\\n"\n'
    output = fill("a.pot", header + PLURAL, languages=("en", language))
    catalog = read_catalog(File(save(tmp_path, {"b.po": output})), None)
    assert (catalog.encoding, catalog.plural_rule.form_count) == ("UTF-8", len(expected))
    assert catalog.entries[0].msgstrs == expected


def test_the_summary_counts_entries_by_reason(fill):
    entries = [
        '#, fuzzy\nmsgid "a"\nmsgstr "b"',
        '#, read-only\nmsgid "c"\nmsgstr ""',
        'msgid "translator-credits"\nmsgstr ""',
        'msgid "d"\nmsgid_plural "e"\nmsgstr[0] "f"\nmsgstr[1] ""',
    ]
    assert fill("a.po", "\n\n".join([PO, *entries])).endswith("\n\n".join(entries))
    assert fill.summary == (
        "filled 2 units, skipped 5 (1 already translated, 1 fuzzy, 1 locked, 1 not translatable, 1 partly translated)"
    )


@pytest.mark.parametrize(("model", "declared"), [("de", "fr"), ("zh-Hans", "zh_TW"), ("sr-Cyrl", "sr@latin")])
def test_a_file_for_another_language_or_script_is_refused(fill, model, declared):
    with pytest.raises(InputError, match=f"into {declared[:2]}.*, but the model translates en to {model}"):
        fill("a.po", PO.replace("Language: de", f"Language: {declared}"), languages=("en", model))


def test_another_code_for_the_language_is_accepted(fill):
    assert '"FILES"' in fill("a.po", PO.replace("Language: de", "Language: nb"), languages=("en", "no"))


@pytest.mark.parametrize("last_line", ['msgid "b"', 'msgid "b', '"b" c'])
def test_a_truncated_or_malformed_file_is_refused_with_its_line(fill, last_line):
    with pytest.raises(InputError, match=r"not a valid PO file.*line 4"):
        fill("a.po", f'msgid "a"\nmsgstr ""\n\n{last_line}')
