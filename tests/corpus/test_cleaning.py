import pytest
from toy import SHARED, needs_shared

from longtail.corpus import cleaning, columns
from longtail.corpus.cleaning import CorpusCleaner
from longtail.corpus.files import Corpus
from longtail.corpus.units import DropReason, Unit

GOOD = [(f"The house number {n} is red.", f"Das Haus Nummer {n} ist rot.") for n in range(20)]


def apply_filters(pairs, scratch, languages=("en", "de")):
    return CorpusCleaner((Unit(*pair, "file", 1) for pair in pairs), languages, scratch)


@pytest.mark.parametrize(
    ("pair", "drop_reason"),
    [
        (("A dog runs.", ""), DropReason.EMPTY),
        (("", "Ein Hund rennt."), DropReason.EMPTY),
        (("A dog runs home.", "A dog runs home."), DropReason.COPY),
        (("one two three four five six seven eight nine", "eins"), DropReason.LENGTH_RATIO),
        (("one", "eins zwei drei vier fünf sechs sieben acht neun"), DropReason.LENGTH_RATIO),
        (("我今天不想去学校。", "我今天不想去学校。"), DropReason.COPY),
        (("任天堂", "任天堂"), DropReason.KEPT),
        (("word " * 700, "Wort " * 700), DropReason.TOO_LONG),
        (GOOD[0], DropReason.DUPLICATE),
        ((GOOD[0][0], "Haus Nummer 0 ist rot."), DropReason.KEPT),
        (("Microsoft Visual Studio Code", "Microsoft Visual Studio Code"), DropReason.KEPT),
        (("Save", "Speichern"), DropReason.KEPT),
        (("OK", "Einverstanden"), DropReason.KEPT),
    ],
)
def test_each_reason(pair, drop_reason, tmp_path):
    cleaner = apply_filters([*GOOD, pair], tmp_path)
    assert cleaner.drop_codes.tolist() == [DropReason.KEPT] * len(GOOD) + [drop_reason]
    assert cleaner.get_counts()["dropped"] == ({drop_reason.name.lower(): 1} if drop_reason else {})


def test_ratios_suit_text_without_spaces(tmp_path):
    pairs = [
        ("我们明天早上一起去图书馆看书吧。", "Let us go to the library together to read tomorrow morning."),
        ("私は昨日友達と一緒に映画を見ました。", "I saw a film with a friend of mine yesterday."),
        ("好。", "Good."),
        ("好。", "We have been waiting for you at the station for more than an hour now."),
    ]
    assert apply_filters(pairs, tmp_path, ("ja", "en")).drop_codes.tolist() == [DropReason.KEPT] * 3 + [
        DropReason.LENGTH_RATIO
    ]


def test_drop_reasons_do_not_depend_on_how_much_is_held_in_memory(tmp_path, monkeypatch):
    pairs = [*GOOD, ("one", "eins zwei drei vier fünf sechs sieben acht neun"), ("A", ""), *GOOD[::3], *GOOD[:4]]
    pairs += [(f"The tree number {n} is old.", GOOD[n][1]) for n in range(10)]

    def drop_reasons():
        cleaner = apply_filters(pairs, tmp_path)
        cleaner.hold_out(5, DropReason.HELD_OUT_TEST)
        cleaner.exclude_test([pairs[-1][0], pairs[-2][0]])
        cleaner.exclude_valid(GOOD[2:6])
        return cleaner.drop_codes.tolist()

    whole = drop_reasons()
    assert (whole.count(DropReason.DUPLICATE), whole.count(DropReason.HELD_OUT_TEST), len(set(whole))) == (11, 5, 7)
    monkeypatch.setattr(columns, "CHUNK_LINES", 7)
    monkeypatch.setattr(cleaning, "_BATCH_PAIRS", 5)
    assert drop_reasons() == whole


@needs_shared
@pytest.mark.parametrize(
    ("name", "languages"), [("multi30k", ("en", "de")), ("tatoeba-zh-en", ("zh", "en")), ("kftt-ja-en", ("ja", "en"))]
)
def test_clean_corpora_are_kept(name, languages, tmp_path):
    assert (
        apply_filters(Corpus.find(SHARED / name / "train", *languages), tmp_path, languages).get_kept_mask().mean()
        > 0.97
    )
