"""Refuse a file in a known format that no reader supports, with the format's name instead of a decoding error."""

from longtail.errors import InputError

_EXPORT_TABLE = "export its text as CSV, XLSX or TMX"
_UNPACK = "unpack it first"
_BINARY_SUFFIXES = {
    ".mo .gmo": ("a compiled gettext catalog", "use its .po file, which `msgunfmt` recreates"),
    ".qm": ("a compiled Qt catalog", "convert it to .po with `lconvert`"),
    ".doc .docx .odt .rtf .pages": ("a word processor document", _EXPORT_TABLE),
    ".ppt .pptx .odp": ("a presentation", _EXPORT_TABLE),
    ".xlsb .numbers": ("a spreadsheet in an unsupported format", "save it as XLSX or CSV"),
    ".sdltm .sdltb .db .sqlite .mdb": ("a database", _EXPORT_TABLE),
    ".tar .tgz .7z .rar .zst": ("an archive in an unsupported format", _UNPACK),
    ".arrow .feather .pkl .pickle .npy .npz": ("a binary data file", "save it as Parquet or JSON Lines"),
}
_MARKUP_SUFFIXES = {
    ".tbx": ("a TBX termbase", _EXPORT_TABLE),
    ".srt .vtt": ("a subtitle file", _EXPORT_TABLE),
    ".htm .html": ("an HTML page", _EXPORT_TABLE),
    ".yaml .yml .properties .strings .resx .arb": ("a key-value resource file", _EXPORT_TABLE),
}
_SIGNATURES = {
    b"PK\x03\x04": ("a zip archive or an Office document", "give it its own suffix, such as .zip or .xlsx"),
    b"\xd0\xcf\x11\xe0": ("a legacy or encrypted Office document", "save it as XLSX or CSV"),
    b"%PDF-": ("a PDF document", _EXPORT_TABLE),
    b"\x1f\x8b\x08": ("compressed with gzip", "add .gz to its name"),
    b"\xfd7zXZ": ("compressed with xz", "add .xz to its name"),
    b"\xde\x12\x04\x95": _BINARY_SUFFIXES[".mo .gmo"],
}
SIGNATURE_BYTES = max(map(len, _SIGNATURES))


def reject_unsupported_format(name: object, suffix: str, first_bytes: bytes, allow_markup: bool = False) -> None:
    """Raise InputError if a file that is about to be read as text is in another format.

    Args:
        name: the file's name, for the error message.
        suffix: its lower-case suffix, without that of its compression.
        first_bytes: its first `SIGNATURE_BYTES` bytes, decompressed.
        allow_markup: whether to accept text formats that are not tables, for a file that is read as plain lines.
    """
    by_suffix = _BINARY_SUFFIXES if allow_markup else _BINARY_SUFFIXES | _MARKUP_SUFFIXES
    matches = [entry for suffixes, entry in by_suffix.items() if suffix in suffixes.split()]
    matches += [entry for signature, entry in _SIGNATURES.items() if first_bytes.startswith(signature)]
    if matches:
        description, advice = matches[0]
        raise InputError(f"cannot read {name}: it is {description}; {advice}")
