"""Letter case, typos, quantities, verbatim spans and text in the target language."""

import re
from dataclasses import replace

import pytest

from longtail.corpus.profiling import learn_profiles
from longtail.corpus.unit_names import get_unit_names
from longtail.protection.processor import TextProcessor
from longtail.text.vocabulary import SLOTS


def write_nothing_but_slots(text):
    return "x " + " ".join(character for character in text if character in SLOTS)


@pytest.mark.parametrize(
    ("line", "model_input"),
    [
        ("The Dog Sleeps By The Red House", "The dog sleeps by the red house"),
        ("The Dog in the House", "The dog in the house"),
        ("A Man In A Red Boat", "A man in a red boat"),
        ("The dog sleeps by a RED BOAT.", "The dog sleeps by a red boat."),
        ("The dog sleeps in the US.", "The dog sleeps in the US."),
        ("The dog sleeps by the Red House.", "The dog sleeps by the Red House."),
        ("The dog slepes by teh huose.", "The dog sleeps by the house."),
        ("A woman saves a bycicle.", "A woman saves a bicycle."),
    ],
)
def test_the_model_reads_words_in_the_form_that_it_knows(english, line, model_input):
    english(line)
    assert english.inputs == [model_input]


def test_inflections_names_and_new_words_are_not_corrected(english):
    line = "The dogs pay Huose for the marmalade."
    assert english(line) == line


@pytest.mark.parametrize(
    "span",
    [
        *("30 cm", "30cm", "10s", "5 km/h", "2 m²", "20 °C", "8 GB", "11 p.m.", "11pm", "10:30 AM", "7 am", "50 %"),
        *("$5", "US$5", "20 €", "EUR 20", "20 USD", "-3°", "%d MB", "%ds", "5-10 kg"),
        *("% d", "%,d", "%<count>d", "0%o", "0x%x", "{first name}", "{title:>{width}}", "{ -brand-name }", "[X12X]"),
        *("$t(red.ball)", "``red ball``", "@lumo@example.net", "@:common.dog", "می\u200cروم", "C++", "&#124;"),
        *("<code>red dog</code>", '<span translate="no">red <span>dog</span></span>', "<b class='notranslate'>dog</b>"),
    ],
)
def test_a_span_is_hidden_from_the_model_and_comes_out_exactly(english, span):
    assert english(f"The dog {span} sleeps", write_nothing_but_slots) == f"x {span}"
    assert len(english.inputs[0]) == len("The dog § sleeps")


@pytest.mark.parametrize(
    ("quantity", "expected"),
    [
        ("20 dollars", "20 Dollar"),
        ("1 mile", "1 Meile"),
        ("5 miles", "5 Meilen"),
        ("3 feet", "3 Fuß"),
        ("9 metres", "9 Meter"),
    ],
)
def test_a_unit_in_words_travels_with_its_number(english, quantity, expected):
    assert english(f"Pay {quantity} for it", write_nothing_but_slots) == f"x {expected}"


def test_unit_names_are_abbreviated_where_two_forms_cannot_serve():
    assert get_unit_names("en", "ru")["kilometers"] == "{0} км\t{0} км"
    assert "pounds" not in get_unit_names("en", "zh")  # the weight and the currency have different names
    assert "pesos" not in get_unit_names("en", "ru") | get_unit_names("en", "ja")  # CLDR names only a country's
    assert get_unit_names("xa", "de") == {}


def test_a_decade_is_not_a_duration(create_pipeline):
    profile = learn_profiles([("It took place in the 1980s.", "Es war in den 1980ern.")] * 30, ("en", "de"))[0]
    pipeline = create_pipeline(TextProcessor.create(("en", "de"), profile))
    assert pipeline("It took 10s in the 1990s", lambda text: text.replace("s", "ern")) == "It took 10s in the 1990ern"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("See boats 80,443.", "See boats 80,443."),
        ("See boats 80,443 and 100,200,300.", "See boats 80,443 and 100,200,300."),
        ("Pay $80,443 for 80,443 km.", "Pay $80.443 for 80.443 km."),
        ("Pay for 80,443 zebras.", "Pay for 80.443 zebras."),
        ("Pay 80,043.", "Pay 80.043."),
    ],
)
def test_separators_change_only_in_an_amount(english, line, expected):
    assert english(line) == expected


def test_text_in_the_target_language_passes_through(english):
    line = '- "Die Frau schläft in dem Haus."'
    assert english(line, str.upper) == line
    assert english("The dog sleeps. Der Hund schläft.", str.upper) == "THE DOG SLEEPS. Der Hund schläft."
    english("The dog sleeps by der Hund.")
    assert english.inputs


def test_a_code_stays_whole_if_the_corpus_lacks_its_hyphen(create_pipeline):
    profile = learn_profiles([("the dog runs.", "der Hund rennt.")] * 30, ("en", "de"))[0]
    pipeline = create_pipeline(TextProcessor.create(("en", "de"), profile))
    assert pipeline("the XK-47b runs", write_nothing_but_slots) == "x XK-47b"


@pytest.mark.parametrize(
    "line",
    [
        *("See PDF, HTML by XML", "See boats 22,100.", "The \ufdd17::1\ufdd2 dog."),
        *("The cots pad the fix.", "Set Dog_id by it.", "See B&b and Zorp&dog.", "See %d~day."),
        *("See H<sub>2</sub>O and the dog<sup>a</sup> by it.", "See (N)ame or (Un)do.", "See a<b and c>d by it."),
        *("The dog sleeps. Go &home.", "Don\\'t see the cats\\' boat.", "See it at 10.30 p.m. by boats 8,443."),
    ],
)
def test_text_that_only_resembles_a_typo_a_mark_or_an_amount_is_unchanged(english, line):
    assert english(line) == line


@pytest.mark.parametrize("line", ["Quorvath mit dem Zorp sleeps", "The dog sleeps by: der Hund und die Katzen nicht"])
def test_a_foreign_name_or_quotation_does_not_stop_translation(english, line):
    assert english(line, str.upper) != line


def test_a_space_follows_a_closing_quote(create_pipeline):
    assert (
        create_pipeline(TextProcessor(("en", "pl")))('He said "yes." Then he left.') == "He said „yes.” Then he left."
    )


@pytest.mark.parametrize(
    ("line", "start"), [("3. Mai ist da.", "§. "), ("z. B. ist es da.", "z."), ("3. Es ist da.", "Es")]
)
def test_a_date_or_an_abbreviation_is_no_list_marker(german, line, start):
    german(line)
    assert re.sub(f"[{SLOTS}]", "§", german.inputs[0]).startswith(start)


def test_a_placeholder_keeps_the_number_of_its_unit(create_pipeline):
    profile = replace(learn_profiles([("the dog", "der Hund")], ("en", "de"))[0], endings=["s"])
    assert create_pipeline(TextProcessor(("en", "de"), profile))("%d mile|%d miles") == "%d Meile|%d Meilen"


def test_chinese_compounds_of_numbers_and_units_stay_whole(create_pipeline):
    profile = learn_profiles([("他有亿万米兰文件。", "He has it.")] * 30, ("zh", "en"))[0]
    pipeline = create_pipeline(TextProcessor(("zh", "en"), profile))
    assert [pipeline(line) for line in ("他有1亿2000万", "他有2018米兰", "他有5米")] == [
        "他有120,000,000",
        "他有2018米兰",
        "他有5 meters",
    ]
    assert [pipeline(line) for line in ("他有3万5000", "他有1,200万")] == ["他有35,000", "他有12,000,000"]
    assert pipeline("他有GDP。", lambda text: f"He has {text[2]}.") == "He has GDP."
    assert pipeline("文件(_F)", lambda _: "File") == "_File"


def test_an_ordinal_does_not_end_a_german_sentence(german):
    german("Der 2. Hund schläft. Die Frau speichert.")
    assert len(german.inputs) == 2


def test_a_comparison_is_no_tag(english):
    assert english("The dog <5 cats by >10 men", str.upper) == "THE DOG <5 CATS BY >10 MEN"
