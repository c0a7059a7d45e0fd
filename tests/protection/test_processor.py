import re
import unicodedata
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longtail import InputError
from longtail.corpus.profiling import learn_profiles
from longtail.protection.glossary import Glossary
from longtail.protection.processor import TextProcessor
from longtail.protection.profile import TextProfile
from longtail.text.vocabulary import SLOTS

SPANS = [
    *("https://example.org/red-house?a=1&copy=2", "www.example.com/a_(b)", "ann.lee+x@example.co.uk", "example.org"),
    *("{{name}}", "{{  spaced }}", "{0}", "{user_id}", "{}", "{0:.2f}", "${HOME}", "%{total}", "$USER", "{% url %}"),
    *("%s", "%1$s", "%(who)s", "%5.2f", "%@", "%lld", "%PATH%", "%2", "<br/>", '<img alt="a > b"/>', "&nbsp;"),
    *("`rm -rf`", "--force", "@ann", "/usr/bin/env", "C:\\new\\file.txt", "config.json", "snake_case", "iPhone"),
    *(
        "Quorvath",
        "Şoğut",
        "🦉",
        "👩‍👩‍👧",
        "Ελλάδα",
        "XK-47b",
        "A320",
        "v1.2.3",
        "4.400.117",
        "2031",
        "10:30",
        "-7",
        "€9",
    ),
]
WORDS = st.lists(st.sampled_from(["the", "dog", "sleeps", "by", "house,", "Go", "home."]), min_size=1, max_size=4)
NOISE = st.lists(st.sampled_from([*SLOTS, " ", " ", "Hund", "7", ".", "好", "%d", "<i>"]), max_size=14).map("".join)


def list_spans(pipeline, line):
    (sentence,) = pipeline.processor.preprocess(line)
    return [sentence.table.render(marker) for marker in sentence.slots]


def without_slots(text):
    return re.sub(f"[{SLOTS}]", "", text)


@pytest.mark.parametrize("span", SPANS)
def test_the_model_never_reads_a_span_and_it_goes_where_its_slot_went(english, span):
    def to_the_front(text):
        return text.replace("the", "der") if span == "<br/>" else f"{text.split()[2]} sieht der Hund."

    output = english(f"The dog {span} sleeps.", to_the_front)
    assert without_slots(" ".join(english.inputs)).split() == ["The", "dog", "sleeps."]
    assert output == (f"The dog {span} sleeps." if span == "<br/>" else f"{span} sieht der Hund.")


@settings(max_examples=300)
@given(st.lists(st.tuples(WORDS, st.sampled_from(SPANS)), min_size=1, max_size=7), NOISE, st.booleans())
def test_whatever_a_model_writes_each_span_comes_out_once(english, create_pipeline, parts, noise, carries):
    line = " ".join(f"{' '.join(words)} {span}" for words, span in parts)
    profile = replace(english.processor.profile, has_slots=carries)
    processor = replace(
        english.processor, profile=profile, glossary=Glossary({"dog": "Wauwau"}) if len(parts) % 2 else None
    )
    output = create_pipeline(processor)(line, lambda _: noise)
    by_form = [*SPANS[: SPANS.index("snake_case")], "Şoğut", "🦉", "Ελλάδα"]
    for span in SPANS if carries else by_form:
        if span != "-7":
            assert output.count(span) == line.count(span)
    assert output == without_slots(output)
    assert "<i>" not in output
    if carries:
        assert re.findall(r"\d*2031\d*", output) == re.findall("2031", line)


TREES = st.recursive(
    WORDS.map(" ".join),
    lambda inner: st.tuples(st.sampled_from(["b", "i", "a", "p"]), st.lists(inner, min_size=1, max_size=3)).map(
        lambda node: f"<{node[0]}>{' '.join(node[1])}</{node[0]}>"
    ),
    max_leaves=8,
)


@settings(max_examples=200)
@given(st.lists(TREES, min_size=1, max_size=3).map(" ".join), st.randoms())
def test_tags_nest_however_a_model_shuffles_and_drops_them(english, line, rng):
    def shuffled(text):
        return " ".join(rng.sample(text.split(), rng.randint(0, len(text.split()))))

    output = english(line, shuffled)
    assert sorted(re.findall("<.*?>", output)) == sorted(re.findall("<.*?>", line))
    ElementTree.fromstring(f"<line>{output}</line>")


@settings(max_examples=300)
@given(st.text(st.sampled_from([*"ab AB19.,!<>/{}%$&;-_'’“”\\\n好。é\u0301\ud800", SLOTS[0]]), max_size=30))
def test_a_model_that_copies_loses_nothing_of_any_text(english, line):
    def signs(text):
        return sorted(re.sub(r"[\s.。,'’\u0301]", "", re.sub("[“”„]", '"', unicodedata.normalize("NFD", text).lower())))

    uncorrected = type(english)(replace(english.processor, profile=replace(english.processor.profile, common_words={})))
    assert signs(uncorrected(line)) == signs(line)


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from(["the", "dog", "house,", "www.", "by-it", "Zorp", "é", "-f", "go."]), min_size=9, max_size=14
    )
)
def test_the_quick_way_for_plain_lines_changes_nothing(english, words):
    slow = type(english)(replace(english.processor, glossary=Glossary({"absent": "x"})))
    for line in (" ".join(words), " ".join([words[0], *["the dog"] * 6, words[-1]])):
        assert english(line, str.upper) == slow(line, str.upper)
        assert english.inputs == slow.inputs


def test_tags_move_with_their_words_and_cling_to_them(english):
    def swap(text):
        first, second = re.findall(f"[{SLOTS}] \\w+ [{SLOTS}]", text)
        return f"Das {second} ({first})."

    assert (
        english('The <b>dog</b> sleeps in the <a href="x y">house</a>.', swap)
        == 'Das <a href="x y">house</a> (<b>dog</b>).'
    )
    assert english("<p><b>The dog sleeps.</b></p> 🦉", lambda _: "Er schläft.") == "<p><b>Er schläft.</b></p> 🦉"
    assert english.inputs == ["The dog sleeps."]


def test_only_numbered_placeholders_may_change_places(english):
    def backwards(text):
        return " ".join(text.split()[::-1])

    assert english("%1$s by %2$d", backwards) == "%2$d by %1$s"
    assert english("%s by %d", backwards) == "%s by %d"


def test_a_dropped_span_returns_near_its_place(english):
    def deaf(text):
        return "Eins zwei drei vier."

    assert english("{name} sleeps by the red house.", deaf) == "{name} Eins zwei drei vier."
    assert english("The dog sleeps by {name}.", deaf) == "Eins zwei drei vier {name}."
    assert english("The red dog %s sleeps by it.", deaf) == "Eins zwei %s drei vier."


def test_an_icu_message_keeps_its_frame(english):
    line = "{n, plural, =0 {the dog} other {# cats by {name}}}"
    assert english(line, str.upper) == "{n, plural, =0 {THE DOG} other {# CATS BY {name}}}"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Pay 4.400.117 by 2031.", "Pay 4.400.117 by 2031."),
        ("Pay 1,250.75 by 12,000.", "Pay 1.250,75 by 12.000."),
        ("The men walk 7.25 miles.", "The men walk 7,25 Meilen."),
        ("See version 3.11 of it.", "See version 3.11 of it."),
        ("See 10.0.0.1 by 1,2,3.", "See 10.0.0.1 by 1,2,3."),
        ("Pay 1,000-2,000 by 1,500–2,500.", "Pay 1.000-2.000 by 1.500–2.500."),
        ("The men walk 1.5-2.5 miles by 3.5–4 miles.", "The men walk 1,5-2,5 Meilen by 3,5–4 Meilen."),
        ("Pay $1.50-2.50 for version 1.5-2.5 of it.", "Pay $1,50-2,50 for version 1.5-2.5 of it."),
        ("See +49 171 234 567 on day 5 300 men.", "See +49 171 234 567 on day 5 300 men."),
        ("See the(255,255,255) by (1,000).", "See the(255,255,255) by (1.000)."),
    ],
)
def test_amounts_take_the_targets_separators_and_keep_their_digits(english, line, expected):
    assert english(line) == expected
    assert not re.search(r"\d", english.inputs[0])


def test_an_ip_address_is_no_amount(german):
    assert german("Sieh 192.168.100.200 mit 1.200.000.000.") == "Sieh 192.168.100.200 mit 1,200,000,000."


@pytest.mark.parametrize("ending", ["%igen Anstieg", " %igen Anstieg", "%-os", " $US"])
def test_a_sign_after_a_number_is_no_made_up_placeholder(english, ending):
    assert english("The 50 men sleep.", lambda text: f"Ein {text.split()[1]}{ending} %d.") == f"Ein 50{ending} ."


@pytest.mark.parametrize("line", ["See <Enter> for it.", "See </b> by <file>, and <i>go home."])
def test_a_tag_without_its_other_half_keeps_its_spaces(english, line):
    assert english(line) == line


def test_months_and_myriads_are_not_copied_out_of_chinese(create_pipeline):
    chinese = create_pipeline(
        TextProcessor.create(("zh", "en"), learn_profiles([("他在月有万人。", "He has men.")] * 30, ("zh", "en"))[0])
    )
    assert chinese("他在3月有37.5万人。") == "他在3月有375,000人。"
    assert "3月" in chinese.inputs[0]
    assert "3-50,000" not in chinese("他有3-5万人。")
    assert chinese("他在。他有。", lambda _: "He is.") == "He is. He is."


def test_chinese_gets_no_space_between_sentences(english):
    assert english("The dog sleeps. Go home.", lambda _: "好。") == "好。好。"


def test_what_is_a_name_follows_from_the_corpus(english, german):
    def hidden(pipeline, line):
        return list_spans(pipeline, line)

    assert hidden(english, "Quorvath sleeps by Tolkien, Ada Boathouse and the US.") == [
        "Quorvath",
        "Tolkien",
        "Ada Boathouse",
    ]
    assert hidden(english, "Cats walk on the 4th day.") == ["4"]
    assert hidden(german, "Der Hund schläft mit Quorvath in dem Hausboot.") == ["Quorvath"]


def test_capitals_are_translated_as_usual_text(english, german):
    assert english("THE DOG SLEEPS", lambda _: "Der Hund schläft groß") == "DER HUND SCHLÄFT GROSS"
    assert english.inputs == ["The dog sleeps"]
    assert english("SEE THE US AT https://example.org/a BY QUORVATH").endswith("https://example.org/a BY QUORVATH")
    assert english.inputs[0].startswith("See the US")
    german("DER HUND SCHLÄFT")
    assert german.inputs == ["Der Hund schläft"]
    english("Pay For Your House")
    assert english.inputs == ["Pay for your house"]


def test_sentences_are_split_and_joined(english):
    assert english("Hello. The boat sank.  Go home.", str.upper) == "HELLO. THE BOAT SANK.  GO HOME."
    assert english.inputs == ["Hello.", "The boat sank.", "Go home."]
    english("See Mr. Dog by https://example.org/a.B for it.")
    assert len(english.inputs) == 1
    assert len(english.processor.preprocess("Hello. The boat sank.", splits_sentences=False)) == 1


def test_a_line_of_5000_words_is_cut_to_the_lengths_that_the_model_knows(english):
    line = "the dog sleeps by the house " * 833 + "go home."
    assert english(line, lambda text: text.rstrip(".") + ".") == line
    assert max(map(len, english.inputs)) <= english.processor.profile.max_sentence_characters


@pytest.mark.parametrize("output", ["いろいろ", "yavaş yavaş", "anak anak", "Nr.", "Sehen Sie sie", "Los los los"])
def test_a_correct_short_output_is_not_rewritten(english, output):
    assert english("The dog", lambda _: output) == output


def test_escaped_quotes_and_other_apostrophes_reach_the_model_as_it_knows_them(english):
    assert english("The cats don&apos;t, don’t &amp; go.") == "The cats don't, don't &amp; go."


def test_a_glossary_term_is_written_as_it_stands(english, create_pipeline):
    terms = {"dog": "Wauwau", "red house": "das ROTE <Haus>", "red": "rot", "US": "USA", "c++": "C++"}
    own = create_pipeline(replace(english.processor, glossary=Glossary(terms)))
    line = "The Dog sleeps in the red  house, by us dogs in the US, see https://example.org/dog for C++."
    expected = "The Wauwau sleeps in the das ROTE <Haus>, by us dogs in the USA, see https://example.org/dog for C++."
    assert own(line) == expected
    assert own("THE DOG SLEEPS", lambda _: "nichts").split() == ["NICHTS", "Wauwau"]
    assert own("Dog") == "Wauwau"
    with pytest.raises(InputError, match="both sides"):
        Glossary({"dog": " "})


@pytest.mark.parametrize(
    "span",
    [
        *("%n", "%m", "%B", "%Y-%m-%d", "%dx%d", "%ds", "%<PRIu64>", "%2$*1$d", "%#@dogs@", "%%name%%", "$user.name"),
        *("src/main/app", "C:\\Program Files\\App", "-f", "Ctrl+Shift+C", ".5", "[2,*]", "&lt;img&gt;"),
        *("{when:%d %B %Y}", "{0:dd MMM yyyy}", "{:%d %B}", "%(user.name)s", "%(first-name)s", "%2$.*1$s", "_id"),
        '<img src="<x-code-1/>"/>',
    ],
)
def test_a_span_is_taken_whole(english, span):
    assert list_spans(english, f"The dog {span} sleeps.") == [span]


def test_bars_part_the_text_and_an_accelerator_clings(english):
    assert english('&Go home|%d cats [by](a_(b) "c") us', str.upper) == '&GO HOME|%d CATS [BY](a_(b) "c") US'
    assert english.inputs[0] == "Go home"
    assert english("_Go home", lambda text: text.replace("Go", "Geh")) == "_Geh home"


def test_a_unit_does_not_hide_that_a_line_is_in_capitals(english):
    assert english("THE DOG IS BY iPhone", lambda text: f"ein {text[-1]}") == "EIN iPhone"
    assert english.inputs[0].startswith("The dog is by")


def test_a_term_matches_whole_tokens_however_they_are_typed(english, create_pipeline):
    terms = {"version 2": "V2", "Acme": "AG", "don": "Don", "man’s dog": "Hund", "Node.js": "Knoten", "red": "rot"}
    own = create_pipeline(replace(english.processor, glossary=Glossary(terms)))
    for line in ("See version 2.1 of Acme-47b.", "The cats don't see red.json by it."):
        assert own(line) == line
    assert own("The man's dog is by Node.js, Acme's boat.") == "The Hund is by Knoten, AG's boat."


def test_an_adapted_model_knows_both_corpora(profiles, tmp_path):
    later = learn_profiles([("Tolkien is a zorp ß.", "Der Autor ist da.")] * 30, ("en", "de"))[0]
    profiles[0].extend(later).save(tmp_path)
    processor = TextProcessor.create(("en", "de"), TextProfile.load(tmp_path))
    assert [span.text for span in processor.find_spans("Zorp, Tolkien, Dog ß and Quorvath")] == ["Quorvath"]
