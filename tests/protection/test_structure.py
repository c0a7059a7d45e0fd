"""Structure and marks inside words stay outside the model, and come back in the target language's convention."""

from dataclasses import replace

import pytest

from longtail.protection.processor import TextProcessor
from longtail.protection.sentences import find_sentence_ends
from longtail.text.vocabulary import SLOTS

WITHOUT_SLOTS = str.maketrans(dict.fromkeys(SLOTS, "§"))


def translate_words(text):
    """A stand-in that translates word by word, and ends every sentence with a full stop as a caption model does."""
    for source, target in {"The": "Der", "dog": "Hund", "sleeps": "schläft", "woman": "Frau", "file": "Datei"}.items():
        text = text.replace(source, target)
    return text.rstrip(".") + "." if text[-1] in ".!?:" else text


@pytest.fixture
def translate_into(english, create_pipeline):
    profile = replace(english.processor.profile, target_quotes=[])
    return lambda language: create_pipeline(TextProcessor.create(("en", language), profile))


@pytest.mark.parametrize(
    "template",
    [
        *("    {}", "\t{}\t", "- {}", "– {}", "* {}", "• {}", "1. {}", "2) {}", "a) {}", "(iv) {}", "1.2.3. {}"),
        *("## {}", "# {} #", "> > {}", "- [ ] {}", "  - [x] {}", "({})", "[{}]", "**{}**", "_{}_", "'{}'", '"{}"'),
        *("<li>- {}</li>", "{{\\an8}}{}", "\x1b[1m{}\x1b[0m", "🦉 {} 🦉", "{} :)", "-> {} <-", '"{}', "...{}"),
    ],
)
@pytest.mark.parametrize("marks", [".", ""])
def test_the_model_reads_only_the_sentence(english, template, marks):
    assert english(template.format("The dog sleeps" + marks), translate_words) == template.format(
        "Der Hund schläft" + marks
    )
    assert english.inputs == ["The dog sleeps" + marks]


@pytest.mark.parametrize("marks", ["!", "?", "?!", "!!!", "...", "…", ":", ";", ","])
def test_final_punctuation_comes_out_once(english, marks):
    assert english("The dog sleeps" + marks, translate_words) == "Der Hund schläft" + marks
    assert english("The dog sleeps" + marks, lambda _: "Er schläft") == "Er schläft" + marks
    assert english("The dog sleeps" + marks, lambda _: "Er schläft!.") == "Er schläft" + marks


def test_an_abbreviation_keeps_its_dot(english):
    assert [
        english(line, lambda text: "Nr." + text[7:].strip(".")) for line in ("The dog", "The dog:", "The dog.")
    ] == [
        "Nr.",
        "Nr.:",
        "Nr.",
    ]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("de", "„x?“"),
        ("fr", "«\u00a0x\u00a0?\u00a0»"),
        ("es", "«¿x?»"),
        ("ja", "「x？」"),
        ("zh-Hans", "“x？”"),
        ("ar", '"x؟"'),
        ("el", "«x;»"),
    ],
)
def test_quotes_and_final_marks_take_the_targets_convention(translate_into, language, expected):
    assert translate_into(language)('"The dog sleeps?"', lambda _: "x.") == expected


def test_a_corpus_decides_its_quotes(english):
    assert english("“The dog sleeps.”", translate_words) == '"Der Hund schläft."'


@pytest.mark.parametrize(
    ("line", "model_input", "expected"),
    [
        ('The "dog" sleeps.', "The § dog § sleeps.", "Der „Hund“ schläft."),
        ('The dog "sleeps."', "The dog § sleeps §.", "Der Hund „schläft.“"),
        ('"The dog?" it sleeps.', "§ The dog? § it sleeps.", "„Der Hund?“ it schläft."),
        ("The (dog) sleeps.", "The § dog § sleeps.", "Der (Hund) schläft."),
        ("The *dog* ~~sleeps~~.", "The § dog § § sleeps §.", "Der *Hund* ~~schläft~~."),
        ('The \\"dog\\" sleeps.', "The § dog § sleeps.", 'Der \\"Hund\\" schläft.'),
        ("The dog\\'s file.", "The dog's file.", "Der Hund\\'s Datei."),
        ("The [dog][ref] sleeps.", "The § dog § sleeps.", "Der [Hund][ref] schläft."),
        (
            "<i><b>The dog</b></i> <i><b>sleeps.</b></i>",
            "§ The dog § § sleeps §.",
            "<i><b>Der Hund</b></i> <i><b>schläft.</b></i>",
        ),
        ("The&nbsp;dog sleeps.", "The §dog sleeps.", "Der&nbsp;Hund schläft."),
        ("The wo\u00adman sleeps.", "The woman sleeps.", "Der Frau schläft."),
        ("The wo&shy;man sl&#101;eps.", "The woman sleeps.", "Der Frau schläft."),
        ("The <b>w</b>oman sleeps.", "The § woman § sleeps.", "Der <b>Frau</b> schläft."),
        ("The w<b>o</b>man sleeps.", "The § woman § sleeps.", "Der <b>Frau</b> schläft."),
        ("The wo&man sleeps.", "The woman sleeps.", "&Der Frau schläft."),
        ("The wom_an sleeps.", "The woman sleeps.", "Der Fr_au schläft."),
        ("The _file", "The file", "_Der Datei"),
        ("The &dog sleeps", "The dog sleeps", "&Der Hund schläft"),
        ("The R&D dog_house file", "The § § file", "Der R&D dog_house Datei"),
    ],
)
def test_inner_marks_follow_their_words(translate_into, line, model_input, expected):
    pipeline = translate_into("de")
    assert pipeline(line, translate_words) == expected
    assert [text.translate(WITHOUT_SLOTS) for text in pipeline.inputs] == [model_input]


def test_an_accelerator_is_appended_in_japanese(translate_into):
    assert translate_into("ja")("E_xit...", lambda _: "終了") == "終了(_X)..."


def test_tabs_separate_cells(english):
    assert english("The dog\t\tThe file\t7", translate_words) == "Der Hund\t\tDer Datei\t7"
    assert english.inputs == ["The dog", "The file"]


def test_each_branch_of_a_plural_is_a_whole_sentence(english):
    line = "The {n, plural, one {# dog} other {# cats}} sleeps."
    assert english(line, translate_words) == "{n, plural, one {Der # Hund schläft.} other {Der # cats schläft.}}"


@pytest.mark.parametrize(
    "line",
    [
        "{n, plural, one {# a} other {# b}} a {m, plural, one {# a} other {# b}}",
        "{n, plural, one {# a {m, plural, one {# a} other {# b}}} other {# b}}",
        "#1 a {n, plural, one {# a} other {# b}}",
        "a {n, plural, one {# a} other {# b}",
    ],
)
def test_a_plural_stays_as_it_is_where_its_count_would_change_meaning(english, line):
    assert english(line) == line


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u3000", "\u2009"])
def test_no_space_crashes_the_sentence_splitter(space, capfd):
    line = f"Voir annexe A{space}. Puis partez."
    assert list(find_sentence_ends(line, "fr"))[-1] == len(line)
    assert not capfd.readouterr().err


def test_a_verbatim_model_reads_the_line_as_it_is(english, create_pipeline):
    profile = replace(english.processor.profile, is_verbatim=True, has_slots=False)
    pipeline, line = create_pipeline(replace(english.processor, profile=profile)), '- "THE DOG SLEEPS." Go hmoe, %s!'
    assert pipeline(line, lambda _: "Los los.") == "Los los."
    assert pipeline.inputs == [line]
