import pytest

from longtail import InputError
from longtail.text.languages import get_language_code, is_same_language, select_matching_labels


@pytest.mark.parametrize(
    "label",
    ["en", "EN", "en-US", "en_gb", "eng", "English", "english (US)", "text_en", "Source (en)", "eng_Latn", "Englisch"],
)
def test_spellings_of_one_language(label):
    labels = [label, "de", "id", "English notes", "Comment"]
    assert (
        select_matching_labels("en", labels, "file", "--src")
        == select_matching_labels("English", labels, "file", "--src")
        == [label]
    )


@pytest.mark.parametrize(
    ("requested", "labels", "expected"),
    [
        ("pt-BR", ["pt", "pt-PT", "PT-br", "pt_BR"], ["PT-br", "pt_BR"]),
        ("pt", ["pt", "pt-BR", "pt-PT"], ["pt"]),
        ("pt-BR", ["pt", "pt-PT"], ["pt"]),
        ("pt-BR", ["pt-PT"], []),
        ("pt-BR", ["Portuguese (Brazil)", "Portuguese (Portugal)"], ["Portuguese (Brazil)"]),
        ("zh-Hant", ["zh-CN", "zh-TW"], ["zh-TW"]),
        ("zh", ["cmn", "ja"], ["cmn"]),
        ("de", ["ger", "nl"], ["ger"]),
        ("de", ["Deutsch"], ["Deutsch"]),
        ("xa", ["XA", "xb"], ["XA"]),
    ],
)
def test_the_nearest_locale_wins(requested, labels, expected):
    assert select_matching_labels(requested, labels, "file", "--tgt") == expected


def test_two_varieties_are_ambiguous():
    with pytest.raises(InputError, match=r"has pt-BR and pt-PT.*--tgt pt-BR"):
        select_matching_labels("pt", ["pt-PT", "en", "pt-BR"], "file", "--tgt")


def test_short_codes():
    assert list(map(get_language_code, ["zh-CN", "Chinese", "jpn", "EN", "xa"])) == ["zh", "zh", "ja", "en", "xa"]


@pytest.mark.parametrize(
    ("model", "same", "different"),
    [
        ("zh-Hans", "zh zh_CN zh-SG zh-CHS zh_CN.GB2312 Chinese", "zh_TW zh-HK zh_Hant zh-Hant-CN zh-CHT ja"),
        ("zh-TW", "zh_HK zh-Hant zh-CHT", "zh zh_CN"),
        ("sr-Cyrl", "sr sr_RS sr@ijekavian", "sr@latin sr_RS.UTF-8@latin sr@Latn sr@ijekavianlatin sr-Latn-RS hr"),
        ("uz", "uz_UZ uz-Latn", "uz@cyrillic"),
        ("no", "nb nb_NO nob no-NO", "nn nn_NO da"),
        ("he", "iw iw_IL", "yi"),
        ("tl", "fil fil-PH", "ceb"),
        ("pt-BR", "pt pt_PT", "gl"),
        ("ca", "ca@valencia ca-ES-valencia", "es"),
        ("de", "de_DE@euro de-CH-1996 de-x-formal German", "nl"),
        ("xa", "XA", "xb"),
    ],
)
def test_same_language_compares_language_and_script(model, same, different):
    assert [label for label in f"{same} {different}".split() if is_same_language(label, model)] == same.split()
