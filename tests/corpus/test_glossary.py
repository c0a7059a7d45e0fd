import pytest
from formats import delimited, save

from longtail import InputError
from longtail.corpus.glossary import load_glossary

EN_DE = "en", "de"
ROWS = [("dog", "noun", "Köter"), ("runs", "verb", "flitzt"), ("street", "noun", "Gasse")]


def find_targets(glossary, text="A dog runs in the street."):
    return [span[3] for span in glossary.find(text)]


@pytest.mark.parametrize(("header", "columns"), [([], "1,3"), ([("Begriff", "Wortart", "Ziel")], "Begriff,Ziel")])
def test_three_columns_need_a_selection(tmp_path, header, columns):
    path = save(tmp_path, {"terms.csv": delimited([*header, *ROWS]).encode("cp1252")})
    with pytest.raises(InputError, match="--encoding"):
        load_glossary(path, EN_DE, columns=columns)
    with pytest.raises(InputError, match="--columns"):
        load_glossary(path, EN_DE, "cp1252")
    assert find_targets(load_glossary(path, EN_DE, "cp1252", columns)) == ["Köter", "flitzt", "Gasse"]


def test_example_sentences_are_not_selected_by_their_lengths(tmp_path):
    rows = [(f"term {n:02}", f"Wort {n:02}", "It runs " * (n + 1), "Es rennt " * (n + 1)) for n in range(30)]
    with pytest.raises(InputError, match="--columns"):
        load_glossary(save(tmp_path, {"terms.csv": delimited(rows)}), EN_DE)


def test_a_spreadsheet_error_is_no_target(tmp_path):
    path = save(tmp_path, {"terms.csv": "en,de\ndog,#N/A\nstreet,Gasse\n"})
    assert find_targets(load_glossary(path, EN_DE)) == ["Gasse"]


@pytest.mark.parametrize("terms", [("street", "Street"), ("Red Car", "red  car"), ("man's", "man’s"), ("US", " US")])
def test_two_targets_for_one_term_are_refused(tmp_path, terms):
    entries = dict(zip(terms, ("eins", "zwei"), strict=True))
    with pytest.raises(InputError, match="keep one"):
        load_glossary(entries, EN_DE)
    with pytest.raises(InputError, match=r"line 3: .*keep one"):
        load_glossary(save(tmp_path, {"terms.csv": delimited([EN_DE, *entries.items()])}), EN_DE)


def test_an_acronym_and_a_capitalized_entry_are_no_conflict():
    glossary = load_glossary({"US": "USA", "us": "uns", "open": "öffnen", "Open": "Öffnen"}, EN_DE)
    assert find_targets(glossary, "Open the US, open us") == ["Öffnen", "USA", "öffnen", "uns"]
