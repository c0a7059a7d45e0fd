"""The same pairs, saved in every format."""

import csv
import io
import json
import zipfile
from xml.sax.saxutils import escape

import openpyxl
import polib
import pyarrow
import pyarrow.parquet


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(*sheets, **titled):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for title, rows in [*((None, rows) for rows in sheets), *titled.items()]:
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def parquet(rows):
    data = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), data, compression="zstd")
    return data.getvalue()


def archive(**members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return data.getvalue()


def tmx(*units, head=""):
    """Each unit maps languages to the XML of a segment."""
    variants = ("".join(f'<tuv xml:lang="{key}"><seg>{seg}</seg></tuv>' for key, seg in unit.items()) for unit in units)
    return (
        head
        + '<tmx version="1.4"><header/><body>\n'
        + "".join(f"<tu>{own}</tu>\n" for own in variants)
        + "</body></tmx>"
    )


def xliff1(units):
    return (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">\n'
        f'<file source-language="en-US" target-language="de"><body>\n{units}\n</body></file></xliff>'
    )


def xliff2(segments, languages='srcLang="en" trgLang="de"'):
    return (
        f'<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" {languages}>\n'
        f'<file id="f"><unit id="u">{segments}</unit></file></xliff>'
    )


def _bilingual(name, pairs):
    return "".join(f"<{name}><source>{escape(x)}</source><target>{escape(y)}</target></{name}>" for x, y in pairs)


def _segments(pairs, side):
    return "".join(f'<seg id="{number}">{escape(pair[side])}</seg>\n' for number, pair in enumerate(pairs))


def _side(pairs, side):
    return "".join(pair[side].replace("\n", " ") + "\n" for pair in pairs)


def _po(pairs):
    entries = (f'msgid "{polib.escape(x)}"\nmsgstr "{polib.escape(y)}"\n\n' for x, y in pairs)
    return 'msgid ""\nmsgstr "Language: de_DE\\n"\n\n' + "".join(entries)


def _nested(pairs):
    return [{"id": number, "translation": {"de": y, "en": x}} for number, (x, y) in enumerate(pairs)]


# From pairs of English and German to files by name. The first file is the one to open.
WRITERS = {
    "csv": lambda pairs: {"a.csv": delimited([("en", "de"), *pairs])},
    "semicolons": lambda pairs: {
        "a.CSV": "\ufeffOur terms;;\r\n\r\n"
        + delimited(
            [("ID", "German", "English (US)"), *((n, y, x) for n, (x, y) in enumerate(pairs)), ()], delimiter=";"
        )
    },
    "workbook": lambda pairs: {
        "a.xlsx": workbook([["Read me"]], [["Title"], [], ["DE", None, "EN"], *([y, 1, x] for x, y in pairs)])
    },
    "flat json": lambda pairs: {"a.jsonl": "".join(json.dumps({"eng": x, "deu": y}) + "\n\n" for x, y in pairs)},
    "json list": lambda pairs: {"a.json": json.dumps(_nested(pairs), indent=1)},
    "parquet": lambda pairs: {"a.parquet": parquet(_nested(pairs))},
    "flat parquet": lambda pairs: {"a.parquet": parquet([{"source": x, "target": y} for x, y in pairs])},
    "tmx": lambda pairs: {"a.tmx": tmx(*({"de-DE": escape(y), "EN": escape(x), "fr": "z"} for x, y in pairs))},
    "wide tmx": lambda pairs: {"a.tmx": tmx(*({"en": escape(x), "de": escape(y)} for x, y in pairs)).encode("utf-16")},
    "xliff 1.2": lambda pairs: {"a.xlf": xliff1(_bilingual("trans-unit", pairs))},
    "xliff 2": lambda pairs: {"a.xliff": xliff2(_bilingual("segment", pairs))},
    "po": lambda pairs: {"a.po": _po(pairs)},
    "wmt": lambda pairs: {
        "a.xml": f'<dataset><doc><src lang="de"><p>{_segments(pairs, 1)}</p></src>'
        '<hyp lang="en"><seg id="0">z</seg></hyp>'
        f'<ref lang="en"><p>{_segments(pairs, 0)}</p></ref></doc></dataset>'
    },
    "sgml": lambda pairs: {
        f"a-{name}.sgm": f'<refset><doc docid="d">\n{_segments(pairs, side)}</doc></refset>'
        for side, name in enumerate(("src.en", "ref.de"))
    },
    "moses": lambda pairs: {
        "de-en.txt.zip": archive(README="z", **{"X.de-en.en": _side(pairs, 0), "X.de-en.de": _side(pairs, 1)})
    },
    "zipped tmx": lambda pairs: {"a.zip": archive(**WRITERS["tmx"](pairs))},
}


def save(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / next(iter(files))
