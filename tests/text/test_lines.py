import bz2
import gzip
import lzma
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longtail import InputError
from longtail.text.lines import MAX_LINE_LENGTH, normalize_whitespace, read_lines


def write_and_read(tmp_path, content, name="text"):
    (tmp_path / name).write_bytes(content)
    return list(read_lines(tmp_path / name))


def test_only_lf_ends_a_line(tmp_path):
    assert write_and_read(tmp_path, "a\rb\nc\u2028d\ne\x85f\ng\x0ch\n".encode()) == [
        "a\rb",
        "c\u2028d",
        "e\x85f",
        "g\x0ch",
    ]


@pytest.mark.parametrize(
    "content",
    [
        "Grüße\r\n\r\ncafé\r\n",
        "\ufeffGrüße\n\ncafé\n",
        "Grüße\n\ncafé",
        unicodedata.normalize("NFD", "Grüße\n\ncafé\n"),
    ],
)
def test_line_ends_boms_and_normalization_forms_give_the_same_lines(tmp_path, content):
    assert write_and_read(tmp_path, content.encode()) == ["Grüße", "", "café"]


def test_bad_bytes_are_refused_with_file_and_line(tmp_path):
    with pytest.raises(InputError, match=r"corpus\.de, line 2: not valid UTF-8"):
        write_and_read(tmp_path, b"ok\n\xff\xfe\n", "corpus.de")


@pytest.mark.parametrize("line_number", [1, 2, 700, 5000])
@pytest.mark.parametrize(
    ("encoding", "bom", "codec", "invalid_bytes"),
    [
        (None, "", "utf-8", b"\xff"),
        ("utf-8-sig", "\ufeff", "utf-8", b"\xc3"),
        ("cp1252", "", "cp1252", b"\x81"),
        ("shift_jis", "", "shift_jis", b"\x81\x20"),
        ("utf-16", "\ufeff", "utf-16-le", b"\x00\xdc"),
        ("utf-16", "\ufeff", "utf-16-be", b"\xdc\x00"),
    ],
)
def test_the_line_number_of_invalid_bytes_is_exact_in_any_block(
    tmp_path, line_number, encoding, bom, codec, invalid_bytes
):
    line = "a 上 line\n".encode(codec, "ignore")  # in UTF-16, 上 contains the byte 0x0A
    path = tmp_path / "text"
    path.write_bytes(bom.encode(codec) + line * (line_number - 1) + line[:2] + invalid_bytes + line * 3)
    with pytest.raises(InputError, match=f"text, line {line_number}: not valid"):
        list(read_lines(path, encoding))


def test_utf16_without_a_bom_is_not_taken_for_utf8(tmp_path):
    with pytest.raises(InputError, match=r"line 1.*UTF-16"):
        write_and_read(tmp_path, "plain text\n".encode("utf-16-le"))


@pytest.mark.parametrize(("suffix", "library"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
def test_compressed_files(tmp_path, suffix, library):
    compressed = library.compress(b"one\ntwo\n")
    assert write_and_read(tmp_path, compressed, f"text{suffix}") == ["one", "two"]
    for damaged in (compressed[:-6], b"one\ntwo\nthree\nfour\n"):
        with pytest.raises(InputError, match=f"cannot read .*text{suffix}"):
            write_and_read(tmp_path, damaged, f"text{suffix}")


def test_a_line_past_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 2: over the limit"):
        write_and_read(tmp_path, b"ok\n" + b"x" * (MAX_LINE_LENGTH + 1))


def test_normalize_whitespace_keeps_typographic_spaces():
    assert normalize_whitespace("  Quoi\u00a0?\t\t你\u3000好\rx ") == "Quoi\u00a0? 你\u3000好 x"


@given(st.text())
def test_a_normalized_line_is_one_line_for_every_reader(text):
    assert len(normalize_whitespace(text).splitlines()) <= 1
    assert normalize_whitespace(normalize_whitespace(text)) == normalize_whitespace(text)
