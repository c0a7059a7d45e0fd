"""Files as tools and people lay them out."""

import pytest
from formats import archive, delimited, save, tmx, workbook, xliff1, xliff2

from longtail.corpus.cleaning import CorpusCleaner
from longtail.corpus.reading import open_corpus
from longtail.corpus.units import DropReason

PAIRS = [("Save", "Speichern"), ("Open file", "Datei öffnen"), ("Cancel", "Abbrechen")]
MANY = [(f"Row {n} here", f"Zeile {n} hier") for n in range(1100)]
KEYED = [(f"k{n}", *pair) for n, pair in enumerate(PAIRS)]
SWAPPED = [pair[::-1] for pair in PAIRS]
STATED = [("English", "German", x, y) if n % 2 else ("German", "English", y, x) for n, (x, y) in enumerate(MANY[:40])]
ROLES = "Source", "Target"
QUOTED = [('Click "Save"', "Zeile eins\nzwei")]


def po(pairs, header="Language: de_DE.UTF-8"):
    return f'msgid ""\nmsgstr "{header}\\n"\n\n' + "".join(f'msgid "{x}"\nmsgstr "{y}"\n\n' for x, y in pairs)


def units(pairs, source="en", target="de"):
    return [{source: x, target: y} for x, y in pairs]


LAYOUTS = {
    "late-sheet.xlsx": (workbook([("English", "German"), *MANY], [("EN", "DE"), *PAIRS]), MANY + PAIRS),
    "targets.xlsx": (workbook(DE=[ROLES, *PAIRS], IT=[ROLES, ("Save", "Salva")]), PAIRS),
    "errors.xlsx": (workbook([("en", "de"), *PAIRS, ("Help", "#N/A")]), PAIRS),
    "varieties.tmx": (tmx(*units(PAIRS[:1]), *units(PAIRS[1:], "en-US", "de-DE")), PAIRS),
    "title.csv": (delimited([("Source: English", "Target: German"), ("ID", "Source", "Target"), *KEYED]), PAIRS),
    "facts.csv": (delimited([("Source", "English"), ("Target", "German"), ("German", "English"), *SWAPPED]), PAIRS),
    "wordy.csv": (delimited([("German (final)", "English copy"), *SWAPPED]), PAIRS),
    "camel.csv": (delimited([("targetText", "sourceText"), *SWAPPED]), PAIRS),
    "German-English.csv": (delimited(SWAPPED), PAIRS),
    "my_en_strings.csv": (delimited(PAIRS), PAIRS),
    "no-header.csv": (delimited([*MANY[:9], ("English", "Deutsch")]), [*MANY[:9], ("English", "Deutsch")]),
    "late-quote.tsv": (delimited(MANY + QUOTED, delimiter="\t"), [*MANY, ('Click "Save"', "Zeile eins zwei")]),
    "commas.tsv": ('Save\tSpeichern\n"Yes, do"\t"Ja, gern"\n', [PAIRS[0], ("Yes, do", "Ja, gern")]),
    "rows.csv": ("source,target,target_lang,fuzzy\na,b,de,False\nc,d,fr,False\ne,f,de,True\n", [("a", "b")]),
    "marked.csv": ("Source,Target,Fuzzy\na,b,False\nc,d,TRUE\n", [("a", "b")]),
    "marked.jsonl": ('{"en": "a", "de": "b", "fuzzy": false}\n{"en": "c", "de": "d", "fuzzy": true}', [("a", "b")]),
    "stated.csv": (delimited([("source_lang", "target_lang", "source", "target"), *STATED]), MANY[:40]),
    "stated-once.csv": ("Source language,Source,Target language,Target\nde-DE,b,en-US,a\n", [("a", "b")]),
    "phrasebook.csv": (delimited(STATED), MANY[:40]),
    "mixed.zip": (
        archive(
            **{"_a.po": po(PAIRS[:1]), "b.de-en.csv": delimited(SWAPPED[1:2]), "c.tmx": tmx(*units(PAIRS[2:]))},
            **{"d.po": po([("Save", "Garder")], "Language: fr")},
        ),
        PAIRS,
    ),
    "codes.tmx": (
        tmx(
            {"en": "R<ph>&amp;amp;</ph>D<ept>&lt;/li&gt;</ept>{1&gt;go&lt;1}", "de": '<ph>&lt;mq:rxt val="%s"/></ph>!'}
        ),
        [("R&D go", "%s!")],
    ),
    "data.xlf": (
        xliff2(
            '<originalData><data id="d">%s</data></originalData>'
            '<segment><source>Hi <ph dataRef="d"/></source><target>Hallo <ph dataRef="d"/></target></segment>'
        ),
        [("Hi %s", "Hallo %s")],
    ),
    "trados.sdlxliff": (
        xliff1(
            f"<internal-file>{'QUJD' * (5 << 20)}</internal-file><trans-unit><source>A. B. C.</source><seg-source>"
            + "".join(f'<mrk mtype="seg" mid="{key}">{key}.</mrk> ' for key in "ABC")
            + '</seg-source><target><mrk mtype="seg" mid="A"><mrk mtype="x-sdl-deleted">x</mrk>a.</mrk>'
            '<mrk mtype="seg" mid="B">b.</mrk><mrk mtype="seg" mid="C"/></target>'
            '<sdl:seg-defs><sdl:seg id="A" conf="Translated"/><sdl:seg id="B" conf="Draft"/></sdl:seg-defs>'
            "</trans-unit>"
        ),
        [("A.", "a.")],
    ),
    "plurals.po": (
        po([], "Language: de\\nPlural-Forms: nplurals=4; plural=n<3 ? n : 3;")
        + 'msgid "one"\nmsgid_plural "many"\n'
        + "".join(f'msgstr[{n}] "{form}"\n' for n, form in enumerate(("kein", "ein", "zwei", "viele"))),
        [("one", "ein"), ("many", "viele")],
    ),
    "japanese.tmx": (
        tmx({"en": "Save", "de": "保存"}, head='<?xml version="1.0" encoding="Shift_JIS"?>').encode("shift_jis"),
        [("Save", "保存")],
    ),
}
LAYOUTS["data.xml"] = LAYOUTS["data.xlf"]


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_gives_its_pairs(name, tmp_path):
    content, pairs = LAYOUTS[name]
    assert list(open_corpus(save(tmp_path, {name: content}), ("en", "de"))) == pairs


def test_a_column_of_keys_is_not_indonesian(tmp_path):
    path = save(tmp_path, {"a.jsonl": '{"id": "k0", "en": "Save", "id_ID": "Simpan"}'})
    assert list(open_corpus(path, ("en", "id"))) == [("Save", "Simpan")]


def test_every_unit_is_counted_and_a_dropped_one_makes_no_duplicate(tmp_path):
    files = {"a.po": po([]) + '#, fuzzy\nmsgid "Save"\nmsgstr "Speichern"\n'}
    files["b.tmx"] = tmx(*units(PAIRS[:1]), *units(PAIRS, "fr", "it"))
    paths = [save(tmp_path, {name: content}) for name, content in files.items()]
    drop_reasons = CorpusCleaner(
        open_corpus(paths, ("en", "de")).units(), ("en", "de"), tmp_path / "scratch"
    ).drop_codes
    assert list(drop_reasons) == [DropReason.FUZZY, DropReason.KEPT, *[DropReason.OTHER_LANGUAGES] * 3]
