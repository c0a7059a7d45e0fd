import pytest

from longtail import InputError
from longtail.teachers.prompts import Prompt, TeacherOptions, find_prompt

NLLB = ["eng_Latn", "zho_Hans", "zho_Hant", "ary_Arab", "arb_Arab", "por_Latn", "nld_Latn", "a"]
NLLB += ["srp_Cyrl", "kor_Hang", "nob_Latn", "hrv_Latn", "deu_Latn", "prs_Arab", "pes_Arab"]
M2M100 = ["__en__", "__de__", "__zh__", "__ns__", "__no__"]
MBART = ["en_XX", "de_DE", "ar_AR", "pt_XX", "zh_CN"]
MADLAD = ["<extra_id_0>", "<2NL>", "<2translate>", "<2de>", "<2nl>", "<2zh_Hant>", "<2zh>", "<2fr_CA>", "<2fr>"]
OPUS_PORTUGUESE = [">>por<<", ">>pob<<"]
OPUS_ROMANCE = [">>es_AR<<", ">>es<<", ">>es_MX<<", ">>pt<<", ">>pt_br<<"]
T5_CONFIG = {"task_specific_params": {"summarization": {}, "translation_en_to_de": {"prefix": "to German: "}}}


def build_prompt(vocabulary, target, config=None, source="en", **options):
    return find_prompt("model", vocabulary, config or {}, (source, target), TeacherOptions(**options))


def declare_languages(source, target):
    return {"source_lang": source, "target_lang": target}


@pytest.mark.parametrize(
    ("vocabulary", "language", "expected_tag"),
    [
        (NLLB, "zh", "zho_Hans"),
        (NLLB, "zh-TW", "zho_Hant"),
        (NLLB, "zh-HK", "zho_Hant"),
        (NLLB, "ar", "arb_Arab"),
        (NLLB, "pt_BR", "por_Latn"),
        (NLLB, "ary_Arab", "ary_Arab"),
        (NLLB, "sr", "srp_Cyrl"),
        (NLLB, "ko", "kor_Hang"),
        (NLLB, "no", "nob_Latn"),
        (NLLB, "fa", "pes_Arab"),
        (NLLB, "fa-AF", "prs_Arab"),
        (M2M100, "deu", "__de__"),
        (M2M100, "nso", "__ns__"),
        (M2M100, "nb", "__no__"),
        (MBART, "de", "de_DE"),
        (MBART, "ar-EG", "ar_AR"),
        (MBART, "pt-BR", "pt_XX"),
    ],
)
def test_both_sides_are_tagged(vocabulary, language, expected_tag):
    assert build_prompt(vocabulary, language, source="EN") == Prompt("", [vocabulary[0]], [expected_tag])


@pytest.mark.parametrize(
    ("vocabulary", "language", "expected_tag"),
    [
        (OPUS_PORTUGUESE, "pt-BR", ">>pob<<"),
        (OPUS_PORTUGUESE, "pt-PT", ">>por<<"),
        (OPUS_PORTUGUESE, "pt", ">>por<<"),
        ([">>por<<", ">>spa<<"], "pt-BR", ">>por<<"),
        (OPUS_ROMANCE, "pt-BR", ">>pt_br<<"),
        (OPUS_ROMANCE, "es-MX", ">>es_MX<<"),
        (OPUS_ROMANCE, "es-CL", ">>es<<"),
        ([">>cmn<<", ">>cmn_Hant<<", ">>cmn_Hans<<"], "zh", ">>cmn_Hans<<"),
        ([">>srp_Cyrl<<", ">>srp_Latn<<"], "sr-Latn", ">>srp_Latn<<"),
    ],
)
def test_opus_mt_gets_the_target_tag_before_the_source(vocabulary, language, expected_tag):
    assert build_prompt(vocabulary, language) == Prompt("", [expected_tag], [])


@pytest.mark.parametrize(
    ("language", "expected_prefix"),
    [("de", "<2de> "), ("nl", "<2nl> "), ("zh-TW", "<2zh_Hant> "), ("fr-CA", "<2fr_CA> "), ("fr-BE", "<2fr> ")],
)
def test_madlad_gets_its_tag_instead_of_the_t5_prefix(language, expected_prefix):
    assert build_prompt(MADLAD, language, {"model_type": "t5"}) == Prompt(expected_prefix, [], [])
    assert build_prompt(MADLAD, language, prefix=expected_prefix) == Prompt(expected_prefix, [], [])


def test_t5_gets_its_task_prefix():
    assert build_prompt(["<extra_id_0>"], "de", T5_CONFIG).prefix == "to German: "
    assert build_prompt(["<extra_id_0>"], "fr-CA").prefix == "translate English to French: "
    assert build_prompt(["\u2581<extra_id_0>"], "fr").prefix == "translate English to French: "


@pytest.mark.parametrize(
    ("declared", "source", "target"),
    [
        (("en", "de"), "en-GB", "de-AT"),
        (("eng", "deu"), "en", "de"),
        (("zho", "eng"), "zh-TW", "en"),
        (("zho", "eng"), "yue", "en"),
        (("gem", "eng"), "de", "en"),
        (("mul", "eng"), "ja", "en"),
        (("ROMANCE", "en"), "fr", "en"),
        (("fi+nb+no", "en"), "nb", "en"),
        (("en", "de"), "xa", "xb"),
    ],
)
def test_declared_languages_that_may_include_the_requested_ones_are_accepted(declared, source, target):
    assert build_prompt(["a", "en_US"], target, declare_languages(*declared), source) == Prompt("", [], [])


def test_tags_select_the_script_of_a_declared_language():
    prompt = build_prompt([">>cmn_Hans<<", ">>cmn_Hant<<"], "zh-TW", declare_languages("eng", "zho"))
    assert prompt.source_tags == [">>cmn_Hant<<"]


def test_options_take_precedence():
    assert build_prompt(NLLB, "af", target_tag="nld_Latn", source_tag="") == Prompt("", [], ["nld_Latn"])
    assert build_prompt(["<extra_id_0>"], "fr", T5_CONFIG, prefix="") == Prompt("", [], [])
    assert build_prompt(MADLAD, "af", target_tag="<2nl>").prefix == "<2nl> "


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((NLLB, "af"), {}, "no tag for 'af'"),
        ((NLLB, "sr-Latn"), {}, "no tag for 'sr-Latn'.* target_tag"),
        ((NLLB, "de", {}, "sr-Latn"), {}, "no tag for 'sr-Latn'.* source_tag"),
        ((NLLB, "bs"), {}, "no tag for 'bs'"),
        ((M2M100, "zh-TW"), {}, "no tag for 'zh-TW'"),
        ((MBART, "fi"), {}, "no tag for 'fi'"),
        ((MADLAD, "fi"), {}, "no tag for 'fi'"),
        ((NLLB, "zh"), {"target_tag": "zho"}, "not in the vocabulary"),
        ((["<extra_id_0>"], "fr", T5_CONFIG), {}, "translates en to de, not en to fr"),
        ((["a"], "de", declare_languages("de", "en")), {}, "translates de to en, not en to de"),
        ((["a"], "de", declare_languages("zho", "eng")), {}, "translates zho to eng, not en to de"),
        ((["a"], "de", declare_languages("gem", "eng")), {}, "translates gem to eng, not en to de"),
        ((["a"], "de", declare_languages("fi+nb", "de")), {}, "not en to de"),
        ((["a"], "zh-TW", declare_languages("en", "zh")), {}, "not en to zh-TW"),
    ],
)
def test_a_model_for_other_languages_is_refused(arguments, options, message):
    with pytest.raises(InputError, match=message):
        build_prompt(*arguments, **options)
