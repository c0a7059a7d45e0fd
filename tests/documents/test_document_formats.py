import gzip

import pytest
from formats import save

from longtail import InputError
from longtail.corpus.formats.records import FORMATS
from longtail.documents.formats import check_supported, is_document


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("en.json", "JSON.*standard input"),
        ("en.YML", "YAML"),
        ("page.html.gz", "HTML"),
        ("readme.md", "Markdown"),
        ("strings.xml", "Android"),
        ("Localizable.strings", "Apple"),
        ("messages.properties", "Java"),
        ("film.en.srt.xz", "SRT"),
        ("film.vtt", "WebVTT"),
        ("memory.tmx", "TMX"),
        ("letter.docx", "Word.*save its text"),
    ],
)
def test_a_format_without_a_reader_is_refused_by_name(tmp_path, name, expected):
    with pytest.raises(InputError, match=f"{name} is .*{expected}"):
        check_supported(tmp_path / name)


def test_no_bilingual_format_is_translated_as_lines(tmp_path):
    for path in (tmp_path / f"a{suffix}" for suffix in FORMATS):
        if not is_document(path):
            with pytest.raises(InputError, match="cannot translate"):
                check_supported(path)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.ts", b'\xef\xbb\xbf<?xml version="1.0"?>'), ("a.arb", b'\n{"a": "b"}'), ("a.mo", b"\xde\x12\x04\x95\0")],
)
def test_the_content_decides_where_a_suffix_is_also_a_language(tmp_path, name, content):
    for text_name in (name, "a.pl", "a.ml", "a.json.en", "a.txt", "md"):
        check_supported(save(tmp_path, {text_name: "A <b>dog</b>\n"}))
    with pytest.raises(InputError, match="cannot translate"):
        check_supported(save(tmp_path, {f"{name}.gz": gzip.compress(content)}))
