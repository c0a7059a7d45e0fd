import random

import pytest

import longtail
from longtail.report.verdict import format_verdict


def make_system(bleu_gain, bleu_p, alf_gain=0, alf_p=1, speed=1, usable=True):
    differences = {"bleu": {"interval": [bleu_gain] * 2, "p": bleu_p}, "alf": {"interval": [alf_gain] * 2, "p": alf_p}}
    scores = {"bleu": 30 + bleu_gain, "alf": 50 + alf_gain, "chrf": 60 if usable else 8}
    return scores | {"differences": differences, "sentences_per_second": speed, "usable": usable, "usable_chrf": 25}


def make_test(name="news", **systems):
    return {"name": name, "against": "old", "systems": {"old": make_system(0, 1), **systems}}


@pytest.mark.parametrize(
    ("new", "expected_start", "expected_clause"),
    [
        (make_system(0.004, 0.01), "Ship new:", "BLEU is significantly higher (p = 0.010)"),
        (
            make_system(-4, 0.01, speed=3),
            "Ship old for quality, or new to be 3.0 times as fast",
            "BLEU is significantly higher",
        ),
        (
            make_system(-1, 0.3, speed=3),
            "Ship new, which is 3.0 times as fast",
            "BLEU is not significantly different (p = 0.30)",
        ),
        (make_system(-0.1, 0.3, 4, 0.002), "Ship new:", "rare words is significantly higher"),
        (make_system(-0.1, 0.3, 1, 0.2), "Ship old:", "rare words is not significantly different"),
        (
            make_system(0.3, 0.01, -9, 0.002),
            "Ship new for BLEU, or old for rare words",
            "rare words is significantly lower",
        ),
        (make_system(-29, 0.01, speed=9, usable=False), "Ship old: ", "Not usable: new scores 8.0 chrF"),
    ],
)
def test_verdict_between_two_systems(new, expected_start, expected_clause):
    text = format_verdict([make_test(new=new)])
    assert text.startswith(expected_start)
    assert expected_clause in text


def test_a_significant_gain_beats_a_larger_insignificant_one():
    test = make_test(larger=make_system(0.21, 0.9), significant=make_system(0.2, 0.001))
    assert format_verdict([test]).startswith("Ship significant")


def test_a_test_set_that_reverses_the_ranking_is_named():
    tests = [
        make_test(new=make_system(1, 0.01)),
        make_test("law", new=make_system(-2, 0.01)),
        make_test("it", new=make_system(-1, 0.4)),
    ]
    assert format_verdict(tests).endswith("On law, however, old has the significantly higher BLEU.")


def test_a_usable_teacher_is_named_if_neither_student_is_usable():
    unusable = make_system(0, 1, usable=False)
    systems = {"teacher": make_system(30, 0.001), "baseline": unusable, "student": unusable}
    text = format_verdict([{"name": "news", "against": "baseline", "systems": systems}], True)
    assert text.startswith("Neither is usable: on news, the baseline scores 8.0 chrF")
    assert text.endswith("Only the teacher is usable.")


GERMAN = [
    ("A man is repairing a bicycle.", "Ein Mann repariert ein Fahrrad.", "Ein Mann flickt ein Rad."),
    ("Two dogs play in the snow.", "Zwei Hunde spielen im Schnee.", "Zwei Hunde toben in dem Schnee."),
    ("A woman reads in the park.", "Eine Frau liest im Park.", "Ein Frau lesen im Park."),
    ("Children run to the beach.", "Kinder laufen zum Strand.", "Kinder rennen an den Strand."),
    ("A man in a red shirt sings.", "Ein Mann in einem roten Hemd singt.", "Ein Mann im rotem Hemd singt."),
    ("The girl jumps into the water.", "Das Mädchen springt ins Wasser.", "Mädchen hüpft in das Wasser."),
]
SOURCES, REFERENCES, TRANSLATIONS = map(list, zip(*GERMAN, strict=True))
NON_TRANSLATIONS = {
    "degenerate": ["Dieie Die Die."] * 6,
    "empty": [""] * 6,
    "copy": SOURCES,
    "constant": ["Ein Mann in einem Hemd spielt im Park."] * 6,
    "misaligned": [*REFERENCES[1:], REFERENCES[0]],
}


def score_hypotheses(hypotheses, sources=SOURCES, references=REFERENCES, target_language="de"):
    return longtail.score(src="en", tgt=target_language, source=sources, ref={"test": references}, hyp=hypotheses)


@pytest.mark.parametrize("name", NON_TRANSLATIONS)
def test_output_that_is_no_translation_is_never_recommended(name):
    hypotheses = NON_TRANSLATIONS[name]
    assert score_hypotheses({"old": [""] * 6, "new": hypotheses})["verdict"].startswith("Neither is usable")
    assert score_hypotheses({"old": hypotheses, "new": TRANSLATIONS})["verdict"].startswith("Ship new: ")


def test_the_headline_fits_the_number_of_unusable_systems():
    assert score_hypotheses({"copy": SOURCES})["verdict"].startswith("Not usable")
    assert score_hypotheses(NON_TRANSLATIONS)["verdict"].startswith("None is usable")


def test_beating_the_source_copy_is_not_enough_across_scripts():
    references = [
        "一个男人在修自行车",
        "两只狗在雪地里玩",
        "一个女人在公园看书",
        "孩子们跑向海滩",
        "一个男人在唱歌",
        "女孩跳进水里",
    ]
    result = score_hypotheses({"constant": ["一个男人在公园里"] * 6, "exact": references}, SOURCES, references, "zh")
    assert result["source_copy"] == {"bleu": 0, "chrf": 0}
    assert result["systems"][0]["chrf"] > 10
    assert [system["usable"] for system in result["systems"]] == [False, True]


def test_a_small_gain_over_the_source_copy_is_usable_between_close_languages():
    rng = random.Random(0)
    stems = [" ".join("".join(rng.choices("abcdefgh", k=5)) for _ in range(12)) for _ in range(8)]
    sources, references = [f"{stem} color" for stem in stems], [f"{stem} colour" for stem in stems]
    result = score_hypotheses({"copy": sources, "half": references[:4] + sources[4:]}, sources, references)
    assert result["source_copy"]["chrf"] > 95
    assert [system["usable"] for system in result["systems"]] == [False, True]


@pytest.mark.parametrize("repeat_count", [1, 3])
def test_one_distinct_sentence_has_no_shuffled_control(repeat_count):
    sources, references = SOURCES[:1] * repeat_count, REFERENCES[:1] * repeat_count
    (system,) = score_hypotheses({"exact": references}, sources, references)["systems"]
    assert (system["shuffled_chrf"], system["usable"]) == (None, True)
