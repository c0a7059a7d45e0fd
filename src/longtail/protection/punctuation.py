"""Each language's convention for quotation marks and sentence-final punctuation."""

_FULL_WIDTH = {".": "。", "!": "！", "?": "？", ":": "：", ";": "；"}
_ARABIC = {"?": "؟", ",": "،", ";": "؛"}
_LOCAL_MARKS = {
    "zh": _FULL_WIDTH | {",": "，"},
    "ja": _FULL_WIDTH | {",": "、"},
    "ar": _ARABIC,
    "fa": _ARABIC,
    "ur": _ARABIC | {".": "۔"},
    "el": {"?": ";", ";": "·"},
    "hy": {".": "։"},
    "am": {".": "።"},
    "km": {".": "។"},
    "my": {".": "။"},
    "th": {".": ""},
    **{language: {".": "।"} for language in ("as", "bn", "hi", "ne", "or", "pa")},
}
_QUOTES = {
    ("„", "“"): "bg cs de et is ka lt mk sk sl sr",
    ("„", "”"): "hr hu pl ro",
    ("«", "»"): "be ca el es fa hy it nb nn no ru sq uk",
    ("«\u00a0", "\u00a0»"): "fr",
    ("”", "”"): "fi sv",
    ("「", "」"): "ja",
    ("“", "”"): "zh",
}
_TO_ASCII = {
    ord(local): mark
    for language, marks in _LOCAL_MARKS.items()
    for mark, local in marks.items()
    if local and language != "el"
}
FINAL_MARKS = ".!?:,;…" + "".join(map(chr, _TO_ASCII))
WIDE_MARKS = tuple("。！？；：，、」』")  # no space follows these
_SPACES = " \u00a0\u202f"


def get_default_quotes(language: str) -> tuple[str, str] | None:
    """Return the usual opening and closing quotation marks of `language`, or None if the source's are as good."""
    return next((quotes for quotes, languages in _QUOTES.items() if language in languages.split()), None)


def normalize_marks(marks: str, language: str) -> str:
    """Return the ASCII form of the final punctuation `marks` of a sentence in `language`."""
    marks = marks.strip(_SPACES)
    return marks.replace(";", "?") if language == "el" else marks.translate(_TO_ASCII).replace("……", "…")


def localize_marks(marks: str, language: str) -> str:
    """Return the normalized final punctuation `marks` as `language` writes it."""
    if not marks or marks.startswith(("..", "…")):
        return marks
    if language == "fr" and marks[0] in "!?:;":
        return "\u00a0" + marks
    local_marks = _LOCAL_MARKS.get(language, {})
    return "".join(local_marks.get(mark, mark) for mark in marks)


def split_final_marks(sentence: str) -> tuple[str, str]:
    """Return `sentence` without its final punctuation, and that punctuation with any space before it."""
    body = sentence.rstrip(FINAL_MARKS + _SPACES)
    return body, sentence[len(body) :]


def add_inverted_mark(sentence: str, marks: str, language: str) -> str:
    """Return `sentence` with the ¿ or ¡ that Spanish needs before a sentence that ends in `marks`."""
    if language != "es" or "¿" in sentence or "¡" in sentence:
        return sentence
    return {"?": "¿", "!": "¡"}.get(marks[:1], "") + sentence
