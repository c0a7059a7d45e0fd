"""Identify a file's format by its name, and translate the formats that have a reader."""

from importlib import import_module
from pathlib import Path

from longtail.corpus.formats.records import FORMATS, File
from longtail.documents.document import Document
from longtail.errors import InputError, require
from longtail.text.languages import is_same_language

# By suffix, the module of this package that has the format's `read_document(file, target_language) -> Document`.
_READERS = {suffix: name for suffix, name in FORMATS.items() if name in ("po", "xliff")}

_UNSUPPORTED_TEXT = {
    "Android or other XML": ".xml",
    "an Apple strings file": ".strings .stringsdict .xcstrings .plist",
    "AsciiDoc": ".adoc .asciidoc",
    "a configuration file": ".ini .toml .desktop",
    "DITA": ".dita .ditamap",
    "Flutter ARB": ".arb",
    "Fluent": ".ftl",
    "HTML": ".html .htm .xhtml",
    "a Java properties file": ".properties",
    "JSON": ".json .jsonl .ndjson .json5 .jsonc .ipynb",
    "LaTeX": ".tex",
    "Markdown": ".md .markdown .mdx",
    "a .NET resource file": ".resx .resw",
    "Qt Linguist XML": ".ts",
    "reStructuredText": ".rst",
    "RTF": ".rtf",
    "SGML": ".sgm .sgml",
    "an SRT subtitle file": ".srt",
    "a subtitle file": ".ass .ssa .sbv .ttml .dfxp",
    "SVG": ".svg",
    "a table": ".csv .tsv .tab",
    "TBX": ".tbx",
    "TMX": ".tmx",
    "a WebVTT subtitle file": ".vtt",
    "YAML": ".yaml .yml",
}
_UNSUPPORTED_BINARY = {
    "an archive": ".zip .tar .tgz .7z .xlz .sdlppx .mqxlz",
    "a compiled gettext catalog": ".mo .gmo",
    "an EPUB book": ".epub",
    "an InDesign document": ".idml",
    "an OpenDocument file": ".odt .ods .odp",
    "a Parquet table": ".parquet",
    "a PDF document": ".pdf",
    "a PowerPoint presentation": ".pptx .ppt",
    "a Word document (DOCX or DOC)": ".docx .docm .doc",
    "an Excel workbook": ".xlsx .xlsm .xls",
}
_UNSUPPORTED = {
    suffix: f"{name}, which longtail cannot translate; {advice}"
    for formats, advice in (
        (_UNSUPPORTED_TEXT, "to translate it as plain lines anyway, pass it on standard input instead of -i"),
        (_UNSUPPORTED_BINARY, "save its text as plain lines, and translate those"),
    )
    for name, suffixes in formats.items()
    for suffix in suffixes.split()
}
# These suffixes are also the language codes of Tsonga, Standard Arabic and Moldavian, so the first bytes decide.
_SIGNATURES = {
    ".ts": (b"<?xml", b"<!DOCTYPE", b"<TS"),
    ".arb": (b"{",),
    ".mo": (b"\xde\x12\x04\x95", b"\x95\x04\x12\xde"),
}


def is_document(path: Path) -> bool:
    """Return whether `path` has the suffix of a format with a reader, before any compression suffix."""
    return File(path).suffix in _READERS


def check_supported(path: Path) -> None:
    """Raise `InputError` if `path` is in a format that has no reader and that translating by lines would destroy."""
    file = File(path)
    if file.suffix in _UNSUPPORTED and (file.suffix not in _SIGNATURES or _has_signature(file)):
        raise InputError(f"{path} is {_UNSUPPORTED[file.suffix]}")


def read_document(path: Path, languages: tuple[str, str]) -> Document:
    """Parse the file at `path` for a model that translates between `languages` (source, target).

    Raises `InputError` if the format has no reader, or if the file declares another language or script.
    """
    check_supported(path)
    require(is_document(path), f"{path} is neither a PO nor an XLIFF file")
    file = File(path)
    document: Document = import_module(f"longtail.documents.{_READERS[file.suffix]}").read_document(file, languages[1])
    for declared in document.declared_languages:
        sides = [side for side in zip(("from", "into"), declared, languages, strict=True) if side[1]]
        require(
            all(is_same_language(str(actual), expected) for _, actual, expected in sides),
            f"{path} is to be translated {' '.join(f'{preposition} {actual}' for preposition, actual, _ in sides)}, "
            f"but the model translates {' to '.join(languages)}",
        )
    return document


def _has_signature(file: File) -> bool:
    if not file.path.is_file():  # reading would consume a pipe
        return False
    with file.open() as stream:
        return stream.read(256).removeprefix(b"\xef\xbb\xbf").lstrip().startswith(_SIGNATURES[file.suffix])
